//! Which server is called, and as whom.

use std::sync::atomic::{AtomicUsize, Ordering};

use insta::assert_snapshot;
use serde_json::json;

use super::server::{Cluster, Response};
use super::{at, run, with_example};
use crate::plugin::Run;

const DIFF: &str = "diff -f references --active-only";

/// Refuses every request without these headers.
fn demanding(headers: &'static [(&str, &str)]) -> Cluster {
    Cluster::default().with_fault(move |request| {
        let has =
            |(name, value): &(&str, &str)| request.headers.get(*name).is_some_and(|found| found == value);
        (!headers.iter().all(has)).then(|| Response::status(401, "Unauthorized"))
    })
}

#[test]
fn kubeconfig_files_merge_as_in_kubectl() {
    let server = demanding(&[("authorization", "Bearer earlier")]).serve();
    let sandbox = with_example();
    sandbox.write("a", "current-context: ''\nusers: [{name: me, user: {token: earlier}}]\n");
    sandbox.write("b", server.kubeconfig("{token: later}"));
    let mut command = sandbox.command(&["diff", "-f", "references", "--active-only"]);
    let run = Run::of(command.env("KUBECONFIG", "missing:a::b"));
    assert_eq!(run.code, 0, "{run}");
}

#[test]
fn flags_alone_are_enough_and_can_impersonate() {
    let server = demanding(&[
        ("authorization", "Bearer secret"),
        ("impersonate-user", "ann"),
        ("impersonate-group", "a,b"),
        ("impersonate-uid", "7"),
        ("impersonate-extra-scope", "x"),
    ])
    .serve();
    let who = "--token secret --as ann --as-group a --as-group b --as-uid 7 --as-user-extra scope=x";
    let run = run(&with_example(), &format!("{DIFF} -s {} {who} --request-timeout 30", server.url));
    assert_eq!(run.code, 0, "{run}");
}

#[test]
fn credentials_that_expire_midway_are_fetched_again() {
    let server = Cluster::default()
        .with_fault(|request| {
            let is_stale = request.headers["authorization"] != "Bearer fresh";
            (request.path.ends_with("/configz") && is_stale).then(|| Response::status(401, "Unauthorized"))
        })
        .serve();
    let sandbox = with_example();
    // kube runs a plugin several times as it builds one client.
    let plugin = r#"echo >>runs; token=stale; [ "$(wc -l <runs)" -le 3 ] || token=fresh
        printf '{"kind":"ExecCredential","status":{"token":"%s"}}' $token"#;
    let user = "{exec: {apiVersion: client.authentication.k8s.io/v1, command: sh, args: [plugin]}}";
    sandbox.write("plugin", plugin).write(".kube/config", server.kubeconfig(user));
    let run = run(&sandbox, DIFF);
    assert_eq!((run.code, server.count("/configz")), (0, 2), "{run}");
}

#[test]
fn a_proxy_carries_requests_and_execs() {
    let server = Cluster::default().serve();
    let sandbox = with_example();
    let through = format!("http://cluster.invalid', proxy-url: '{}", server.url);
    sandbox.write(".kube/config", server.kubeconfig("{}").replace(&server.url, &through));
    let run = run(&sandbox, "diff -f references");
    assert!(run.code == 0 && server.count("CONNECT cluster.invalid") > 1, "{run}");
}

#[test]
fn a_busy_server_is_asked_again_and_a_long_list_is_paged() {
    let refusals = AtomicUsize::new(0);
    let server = Cluster { nodes: 501, ..Cluster::default() }
        .with_fault(move |request| {
            (request.path == "/api/v1/nodes" && refusals.fetch_add(1, Ordering::Relaxed) == 0).then(|| {
                let mut busy = Response::text(429, "Too many requests");
                busy.headers.push(("retry-after", "1".into()));
                busy
            })
        })
        .serve();
    let run = run(&at(&server), DIFF);
    assert!(run.stdout.ends_with("501 nodes: 501 in sync\n"), "{run}");
    assert_eq!((server.count("GET /api/v1/nodes?"), server.count("POST")), (3, 0));
}

#[test]
fn the_namespace_is_the_flag_the_setting_ours_or_the_contexts() {
    for (ours_exists, setting, flag, expected) in [
        (false, "", "", "default"),
        (true, "", "", "kubeletcfg"),
        (true, "namespace: set", "", "set"),
        (true, "namespace: set", " -n flag", "flag"),
    ] {
        let server = Cluster::default()
            .with_fault(move |request| {
                let exists = ours_exists && request.path == "/api/v1/namespaces/kubeletcfg";
                (exists || request.path.ends_with("/pods")).then(|| Response::json(&json!({"items": []})))
            })
            .serve();
        let run = run(at(&server).write("kubeletcfg.yaml", setting), &format!("cleanup{flag}"));
        assert_eq!(run.stderr, format!("No debug Pods found in namespace {expected}.\n"));
    }
}

#[test]
fn a_context_name_does_not_vouch_for_another_server() {
    let (server, other) = (Cluster::default().serve(), Cluster::default().serve());
    let sandbox = at(&server);
    sandbox.write("references/kubeletcfg.yaml", "classLabel: example.com/class\ncluster: test\n");
    assert_eq!(run(&sandbox, DIFF).code, 0);
    let refused = run(&sandbox, &format!("{DIFF} --server {}", other.url));
    assert!(refused.code == 2 && refused.stderr.contains("is for the cluster test"), "{refused}");
    assert_eq!(other.count("/nodes"), 0);
}

#[test]
fn a_failure_to_connect_gets_a_cause_and_a_next_step_and_shows_no_secret() {
    let server = Cluster::default()
        .with_fault(|request| match request.headers["authorization"].as_str() {
            "Bearer wrong" => Some(Response::status(401, "Unauthorized")),
            "Bearer weak" => {
                Some(Response::status(403, "nodes is forbidden: User \"a\" cannot list resource \"nodes\""))
            }
            "Bearer ignored" => loop {
                std::thread::park();
            },
            _ => None,
        })
        .serve();
    let plugin = |command: &str| {
        let exec =
            format!("apiVersion: client.authentication.k8s.io/v1, installHint: Install it., {command}");
        server.kubeconfig(&format!("{{exec: {{{exec}}}}}"))
    };
    let sandbox = at(&server);
    sandbox.write("broken", "users:\n- {name: me, user: {token: hunter2}\n  - [");
    sandbox.write("failing", plugin("command: sh, args: [-c, 'echo hunter2; exit 3']"));
    sandbox.write("uninstalled", plugin("command: no-such-login"));
    let flags = [
        "--kubeconfig nowhere",
        "--kubeconfig broken",
        "--kubeconfig failing",
        "--kubeconfig uninstalled",
        "--context prod",
        "--user nobody",
        "--token wrong",
        "--token weak",
        "--token ignored --request-timeout 50ms",
        "--server http://127.0.0.1:0",
        "node-9",
    ];
    let mut transcripts =
        flags.map(|flags| format!("$ {flags}\n{}", run(&sandbox, &format!("{DIFF} {flags}")))).to_vec();
    transcripts.push(format!("$ without a kubeconfig\n{}", run(&with_example(), DIFF)));
    insta::with_settings!({filters => [(server.url.as_str(), "SERVER"), (r"1:0: .*", "1:0: CAUSE")]}, {
        assert_snapshot!(transcripts.join("\n"), @r#"
        $ --kubeconfig nowhere
        --- stderr
        error: could not read the kubeconfig nowhere: No such file or directory (os error 2)
        hint: mend the file, or name another with --kubeconfig
        --- exit 2
        $ --kubeconfig broken
        --- stderr
        error: could not read the kubeconfig broken: it is not valid at line 3
        hint: mend the file, or name another with --kubeconfig
        --- exit 2
        $ --kubeconfig failing
        --- stderr
        error: the credential plugin failed (exit status: 3)
        hint: log in again, then check with: kubectl auth whoami
        --- exit 2
        $ --kubeconfig uninstalled
        --- stderr
        error: could not start the credential plugin: No such file or directory (os error 2)
        hint: Install it.
        --- exit 2
        $ --context prod
        --- stderr
        error: the kubeconfig has no context "prod"
        hint: list them with: kubectl config get-contexts
        --- exit 2
        $ --user nobody
        --- stderr
        error: the kubeconfig has no user "nobody"
        hint: list them with: kubectl config get-users
        --- exit 2
        $ --token wrong
        --- stderr
        error: the API server did not accept the credentials
        hint: log in again, then check with: kubectl auth whoami
        --- exit 2
        $ --token weak
        --- stderr
        error: nodes is forbidden: User "a" cannot list resource "nodes"
        hint: see what is missing, and the roles that grant it: kubectl kubeletcfg doctor
        --- exit 2
        $ --token ignored --request-timeout 50ms
        --- stderr
        error: no answer from the API server at SERVER within 50ms
        hint: check the way to the server, or wait longer with --request-timeout
        --- exit 2
        $ --server http://127.0.0.1:0
        --- stderr
        error: could not reach the API server at http://127.0.0.1:0: CAUSE
        hint: check the context and the way to it: kubectl cluster-info
        --- exit 2
        $ node-9
        --- stderr
        error: there is no node node-9 in context test
        hint: list them with: kubectl get nodes
        --- exit 2
        $ without a kubeconfig
        --- stderr
        error: there is no kubeconfig, and this is not a Pod with a service account
        hint: set KUBECONFIG, or pass --kubeconfig
        --- exit 2
        "#);
    });
}
