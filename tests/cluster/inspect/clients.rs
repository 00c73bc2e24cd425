//! Kubeconfigs and proxy variables, each given to the real `kubectl` and to the plugin.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{AS_LENT, lab_with};
use crate::harness::{Lab, Run, lab_state};

/// What a client did, as far as the two must agree.
#[derive(Debug, PartialEq)]
struct Seen {
    works: bool,
    is_direct: bool,
    /// What the credential plugin was told, each time that it ran.
    told: Vec<Value>,
}

fn observe(
    lab: &Lab,
    mut command: Command,
    variables: &[(&str, &str)],
    is_in_terminal: bool,
) -> (Seen, String) {
    let direct = lab.write("runs", "").door.direct_connections();
    command.envs(variables.iter().copied());
    let output = if is_in_terminal {
        command.stdin(Stdio::inherit());
        rexpect::session::spawn_command(command, Some(120_000)).unwrap().exp_eof().unwrap()
    } else {
        Run::of(&mut command).to_string()
    };
    let runs = std::fs::read_to_string(lab.home.path().join("runs")).unwrap();
    let told = runs
        .lines()
        .filter(|line| !line.is_empty())
        .map(|line| serde_json::from_str(&line.replace(r#","config":null"#, "")).unwrap());
    let seen = Seen {
        works: output.contains("kubeletconfig") || output.contains("1 in sync"),
        is_direct: lab.door.direct_connections() > direct,
        told: told.collect(),
    };
    (seen, output)
}

#[track_caller]
fn both(lab: &Lab, flags: &str, variables: &[(&str, &str)], is_in_terminal: bool) -> Seen {
    let kubectl = lab.users_kubectl(format!("get --raw /api/v1/nodes/{}/proxy/configz", lab.nodes[0]));
    let (theirs, their_output) = observe(lab, kubectl, variables, is_in_terminal);
    let plugin = lab.command(format!("diff -f r.yaml $NODES {flags}"));
    let (ours, our_output) = observe(lab, plugin, variables, is_in_terminal);
    assert_eq!(ours, theirs, "{variables:?}\n{our_output}\nkubectl: {their_output}");
    ours
}

fn users(lab: &Lab) {
    lab.unrestricted_user("operator");
    let token = lab.kubectl("create token operator").trim().to_owned();
    lab.write("token", format!("{token}\n"));
    // The old format, which `openssl x509` makes when it is given no extension.
    let openssl = r#"openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -subj /O=system:masters/CN=old |
        openssl x509 -req -CA "$0/ca.crt" -CAkey "$0/ca.key" -set_serial 7 -out certificate"#;
    let signed =
        Run::of(Command::new("sh").args(["-c", openssl]).arg(lab_state("pki")).current_dir(lab.home.path()));
    assert_eq!(signed.code, 0, "{signed}");
    let read = |name: &str| std::fs::read_to_string(lab.home.path().join(name)).unwrap();

    let version = "client.authentication.k8s.io/v1";
    let plugin = |mode: &str, status: &Value| {
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
        json!({
            "apiVersion": version, "interactiveMode": mode, "provideClusterInfo": true, "command": "sh",
            "args": ["-c", r#"printenv KUBERNETES_EXEC_INFO >>runs; printenv CREDENTIAL"#],
            "env": [{"name": "CREDENTIAL", "value": credential.to_string()}],
        })
    };
    let bearer = json!({"token": token});
    let pair = json!({"clientCertificateData": read("certificate"), "clientKeyData": read("key")});
    // The user; whether in a terminal; whether it works; how often its plugin runs.
    for (user, is_in_terminal, works, runs) in [
        (json!({"tokenFile": "token"}), false, true, 0),
        (json!({"tokenFile": "token", "token": "wrong"}), false, true, 0),
        (json!({"tokenFile": "absent", "token": token}), false, true, 0),
        (json!({"token": token, "client-certificate": "", "as": ""}), false, true, 0),
        (
            json!({"client-certificate": "certificate", "client-key": "key", "exec": plugin("Never", &bearer)}),
            false,
            true,
            0,
        ),
        (json!({"exec": plugin("IfAvailable", &bearer)}), false, true, 1),
        (json!({"exec": plugin("IfAvailable", &bearer)}), true, true, 1),
        (json!({"exec": plugin("Always", &bearer)}), false, false, 0),
        (json!({"exec": plugin("Never", &json!({}))}), false, false, 1),
        (json!({"exec": plugin("Never", &pair)}), true, true, 1),
    ] {
        lab.amend_kubeconfig(|config| config["users"][0]["user"] = user.clone());
        let seen = both(lab, "--active-only", &[], is_in_terminal);
        assert_eq!((seen.works, seen.told.len()), (works, runs), "{user}");
    }
}

fn proxies(lab: &Lab) {
    let (door, port) = (lab.door.address.to_string(), lab.door.address.port());
    let (url, with_port) = (format!("http://{door}"), format!("0.0.0.0:{port}"));
    // 0.0.0.0 leads to the door as well, and is not loopback by the rules for proxies.
    for (host, named, no_proxy, is_direct, flags) in [
        ("0.0.0.0", "", "other,", false, ""),
        ("0.0.0.0", "", "other,0.0.0.0/8", true, ""),
        ("0.0.0.0", "", &*with_port, true, "--active-only"),
        ("0.0.0.0", "", "0.0.0.0:443", false, "--active-only"),
        ("127.0.0.1", "", "", true, "--active-only"),
        ("127.0.0.1", &*url, "*", false, "--active-only"),
    ] {
        lab.amend_kubeconfig(|config| {
            let cluster = &mut config["clusters"][0]["cluster"];
            cluster["server"] = json!(format!("https://{host}:{port}"));
            (cluster["tls-server-name"], cluster["proxy-url"]) = (json!("kubernetes"), json!(named));
        });
        let seen = both(lab, flags, &[("HTTPS_PROXY", &door), ("NO_PROXY", no_proxy)], false);
        assert_eq!((seen.works, seen.is_direct), (true, is_direct), "{host} {named} {no_proxy}");
    }
}

#[test]
fn credentials_and_proxies_work_as_they_do_in_kubectl() {
    let lab = lab_with(1, AS_LENT);
    users(&lab);
    proxies(&lab);
    for (authority, works) in [("apiserver.crt", true), ("front-proxy-ca.crt", false)] {
        lab.amend_kubeconfig(|config| {
            let cluster = &mut config["clusters"][0]["cluster"];
            cluster["certificate-authority-data"] = json!("");
            cluster["certificate-authority"] = json!(lab_state("pki").join(authority));
            config["users"][0]["user"] = json!({"tokenFile": "token"});
        });
        assert_eq!(both(&lab, "--active-only", &[], false).works, works, "{authority}");
    }
}
