//! Tests the startup inputs, from the script to the hazards. tests/cluster/sweep uses real kubelets.

use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;
use crate::drift::{Findings, FutureStart};
use crate::record::node::{Damage, Inputs, Kubeconfig, NodeInfo, Preparation};

const CERTIFICATES: &str = include_str!("../../../../tests/fixtures/certificates.pem");
const KEY: &str = "-----BEGIN EC PRIVATE KEY-----\nhunter2hunter2AA\n-----END EC PRIVATE KEY-----\n";

impl Host {
    fn program(&self, path: &str) -> &Self {
        self.file(path, "true\n");
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Adds everything that a kubelet needs, and a start time that is later than every file.
    fn healthy(&self) -> &Self {
        std::os::unix::net::UnixListener::bind(self.path("run/containerd/containerd.sock")).unwrap();
        self.program("usr/bin/kubelet")
            .file("dev/kmsg", "")
            .file("etc/resolv.conf", "")
            .file("run/systemd/system/a", "");
        self.file("../proc/stat", "btime 4000000000\n")
    }

    fn inputs(&self) -> Inputs {
        self.read().facts.machine.unwrap().inputs.unwrap()
    }

    fn findings(&self, info: &NodeInfo) -> Findings {
        let host = self.read();
        let active = crate::drift::disk(info, &host).unwrap();
        FutureStart::of_disk(info, &host, Some(active.configz()), None).judge(info, &host, None)
    }

    fn serious_hazards(&self, info: &NodeInfo) -> Vec<String> {
        self.findings(info).hazards.iter().filter(|it| it.is_serious()).map(ToString::to_string).collect()
    }
}

#[test]
fn no_secret_of_a_kubeconfig_is_in_the_reply() {
    let bundle = STANDARD.encode(format!("{KEY}{CERTIFICATES}-----BEGIN CERTIFICATE-----\n{KEY}"));
    let yaml = format!(
        "# token: hunter2\ncurrent-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
         clusters:\n- name: a\n  cluster:\n    server: https://me:hunter2@10.0.0.1\n\
         users:\n- name: a\n  user:\n    password: 'hunter2, server: hunter2'\n    token: |\n      hunter2\n    \
         client-certificate-data: {bundle}\n    client-key: both.pem\n    \
         exec: {{command: aws, args: [hunter2, \"\\\"hunter2\"], env: [{{name: A, value: hunter2}}]}}\n"
    );
    let json = serde_json::to_string(&serde_yaml::from_str::<serde_json::Value>(&yaml).unwrap()).unwrap();
    for kubeconfig in [&yaml, &json, &KEY.replace('\n', " ")] {
        let host = Host::running(&["--kubeconfig=/k/conf"]);
        host.file("k/conf", kubeconfig).file("k/both.pem", &format!("{CERTIFICATES}{KEY}"));
        let reply = host.run(&Request::new(READ, &[]), Default::default()).now_or_never().unwrap().unwrap();
        let sections = reply.sections.iter().map(|(_, bytes)| String::from_utf8_lossy(bytes));
        let sent = sections.collect::<String>() + &reply.log;
        assert!(!sent.contains("hunter2") && !sent.contains(&bundle[..40]), "{sent}");

        let credentials = host.inputs().credentials;
        let Kubeconfig::Context(context) = &credentials.kubeconfigs["/k/conf"] else {
            assert!(kubeconfig.starts_with("-----"), "{credentials:?}");
            continue;
        };
        assert_eq!((context.server.as_str(), context.command.as_deref()), ("https://10.0.0.1", Some("aws")));
        assert!(credentials.pems["/k/both.pem"].has_key);
        let certificates = &credentials.pems["/k/conf#client-certificate"].certificates;
        assert_eq!(Vec::from_iter(&certificates[2].signers), [&certificates[0].sha256]);
        assert!(certificates[1].signers.is_empty());
    }
}

#[test]
fn a_wildcard_stands_for_its_files_in_order() {
    let host = Host::running(&[]);
    host.file(UNIT, "[Service]\nEnvironmentFile=/env.d/*.env\nExecStart=/usr/bin/kubelet $A\n");
    assert_eq!(host.read().facts.unit_fault.unwrap(), "kubelet.service needs /env.d/*.env, which is missing");
    host.file("env.d/b.env", "A=--v=2").file("env.d/a.env", "A=--v=1").file("env.d/c.old", "A=--v=3");
    assert_eq!(host.next().command.args, ["--v=2"]);
}

#[test]
fn a_command_line_that_cannot_be_worked_out_is_never_safe() {
    for lines in [
        "EnvironmentFile=-/*/a.env\nExecStart=/usr/bin/kubelet",
        "ExecStart=/usr/bin/kubelet %m",
        "ExecStart=/start",
    ] {
        let host = Host::running(&[]);
        host.healthy().program("start").file(UNIT, &format!("[Service]\n{lines}\n"));
        let unread = host.findings(&sample::info("worker")).unread;
        assert!(unread.iter().any(|it| it.starts_with("the next command line")), "{lines}: {unread:?}");
    }
}

#[test]
fn only_the_names_of_variables_that_matter_are_kept() {
    let host = Host::running(&[]);
    host.file(
        UNIT,
        "[Service]\nEnvironment=A=b LANG=C\nEnvironmentFile=/env\nExecStart=/usr/bin/kubelet ${FLAGS}\n",
    );
    let inputs = host.file("env", "FLAGS=--v=1\nHTTPS_PROXY=hunter2\nEMPTY=\nno name=hunter2\n").inputs();
    assert_eq!(inputs.unit.changed_variables, [("/env".into(), ["HTTPS_PROXY".into()].into())].into());
    assert!(!serde_json::to_string(&host.read()).unwrap().contains("hunter2"));
}

#[test]
fn nodes_whose_kubelet_another_program_starts_have_no_hazard() {
    let info = sample::info("worker");
    let enabled = |unit: &str| format!("etc/systemd/system/multi-user.target.wants/{unit}.service");

    let k0s = Host::new();
    k0s.process(300, "kubelet", "0::/system.slice/containerd.service\n", &[])
        .healthy()
        .program("usr/local/bin/k0s");
    k0s.link("run/systemd/units/invocation:k0sworker.service", "1f").file(&enabled("k0sworker"), "");
    let unit = "[Unit]\nConditionFileIsExecutable=/usr/local/bin/k0s\n[Service]\nExecStart=/usr/local/bin/k0s worker\n";
    assert_eq!(k0s.file("etc/systemd/system/k0sworker.service", unit).serious_hazards(&info), [""; 0]);

    let rke2 = Host::new();
    rke2.process(300, "kubelet", "0::/system.slice/rke2-agent.service\n", &[])
        .healthy()
        .file(&enabled("rke2-agent"), "");
    let unit = "[Service]\nType=notify\nEnvironmentFile=-/etc/default/%N\nExecStartPre=/bin/sh -xc '! systemctl is-enabled a'\n\
        ExecStartPre=-/sbin/modprobe overlay\nExecStart=/usr/local/bin/rke2 agent\nExecStopPost=-/bin/sh -c true\n";
    rke2.program("bin/sh")
        .program("usr/local/bin/rke2")
        .file("usr/local/lib/systemd/system/rke2-agent.service", unit);
    assert_eq!(rke2.serious_hazards(&info), [""; 0]);

    let openshift = Host::running(&[]);
    let unit = "[Service]\nExecStartPre=/bin/rm -f /var/lib/kubelet/cpu_manager_state\nExecStart=/usr/local/bin/kubenswrapper /usr/bin/kubelet\n";
    openshift
        .healthy()
        .program("bin/rm")
        .program("usr/local/bin/kubenswrapper")
        .file(UNIT, unit)
        .file(&enabled("kubelet"), "");
    openshift.file("var/lib/kubelet/cpu_manager_state", r#"{"policyName":"static","defaultCpuSet":"2-3"}"#);
    assert_eq!(openshift.read().facts.preparations, [Preparation::CpuCheckpoint].into());
    assert_eq!(openshift.serious_hazards(&info), [""; 0]);

    let talos = Host::new();
    talos.process(300, "kubelet", "0::/podruntime/kubelet\n", &["--hostname-override=Worker"]).healthy();
    assert_eq!(talos.serious_hazards(&info), [""; 0]);
}

#[test]
fn minikube_starts_its_disabled_unit_itself() {
    let host = Host::running(&[]);
    let mut info = sample::info("worker");
    assert!(host.healthy().serious_hazards(&info)[0].contains("not enabled"));
    info.labels.insert("minikube.k8s.io/name".into(), "minikube".into());
    assert_eq!(host.serious_hazards(&info), [""; 0]);
}

#[test]
fn a_node_ip_is_looked_up_in_ipv4_and_ipv6_addresses() {
    let host = Host::running(&["--node-ip=10.0.0.1,fd00::2"]);
    host.file(
        "../proc/300/net/fib_trie",
        "  |-- 10.0.0.0\n  /24 link UNICAST\n  |-- 10.0.0.1\n  /32 host LOCAL\n",
    );
    let with = |address: &str| {
        host.file("../proc/300/net/if_inet6", &format!("{address} 02 40 00 80 eth0\n")).inputs()
    };
    assert_eq!(with("fd000000000000000000000000000002").missing_node_ips, [""; 0]);
    assert_eq!(with("fd000000000000000000000000000003").missing_node_ips, ["fd00::2"]);
}

/// The valid files are as kubelet 1.34 wrote them.
#[test]
fn a_checkpoint_must_match_its_checksum() {
    let valid = [
        ("cpu_manager_state", r#"{"policyName":"none","defaultCpuSet":"","checksum":1353318690}"#),
        ("memory_manager_state", r#"{"policyName":"None","machineState":{},"checksum":4236770233}"#),
        (
            "dra_manager_state",
            r#"{"Data":"{\"kind\":\"DRACheckpoint\",\"apiVersion\":\"checkpoint.dra.kubelet.k8s.io/v1\",\"ClaimInfoStateList\":[]}","Checksum":2361995144}"#,
        ),
        (
            "allocated_pods_state",
            r#"{"data":"{\"entries\":{\"d0404037-405e-4f74-a3ba-875fa271d9e8\":{\"ContainerResources\":{\"p-inputs\":{}}}}}","checksum":2690212774}"#,
        ),
    ];
    for (name, text) in valid {
        let damage = |text: &str| state::damage(name, text.as_bytes());
        assert_eq!(damage(text), None, "{name}");
        assert_eq!(damage(&text.replace("hecksum\":", "hecksum\":1")), Some(Damage::Checksum));
        assert_eq!([damage(""), damage("{}")], [Damage::Unparsable, Damage::UnknownFormat].map(Some));
    }
}
