//! Every command that the plugin suggests works when it is pasted into a shell.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::plugin::{Sandbox, project};
use crate::stand_in::{CLASS_LABEL, Lab, MARKER, Node, Response, Run};

/// Without these, a command reaches no cluster, or finds no records.
const WHERE: &str = r"--kubeconfig 'my config' --context 'it'\''s $mine' -n ops";
const REFERENCES: &str = "-f 'my refs'";

/// It passes the plugin's commands on, and checks that its own would reach the cluster.
/// The cluster suite gives those to the real one.
const KUBECTL: &str = r#"#!/bin/sh
[ "$1" != kubeletcfg ] || { shift; exec "$PLUGIN" "$@"; }
[ "$1 $2" != "krew upgrade" ] || exec grep -qx "  name: $3" "$KREW_MANIFEST"
case "$*" in *"--kubeconfig my config --context it's \$mine"*) cat >/dev/null ;; *) echo "error: $*" >&2; exit 2 ;; esac
"#;

struct Shell<'a> {
    lab: &'a Lab,
    pasted: BTreeSet<String>,
}

impl<'a> Shell<'a> {
    fn new(lab: &'a Lab) -> Self {
        let home = lab.home.path();
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(home.join(".kube/config")).unwrap()).unwrap();
        std::fs::remove_file(home.join(".kube/config")).unwrap();
        config["contexts"][0]["name"] = json!("it's $mine");
        lab.write("my config", config.to_string()).write("bin/kubectl", KUBECTL);
        lab.write("my refs/kubeletcfg.yaml", format!("classLabel: {CLASS_LABEL}"));
        std::fs::set_permissions(home.join("bin/kubectl"), PermissionsExt::from_mode(0o755)).unwrap();
        // It only checks the syntax of the script that it is sent.
        lab.write("bin/ssh", "#!/bin/sh\nexec sh -n\n");
        std::fs::set_permissions(home.join("bin/ssh"), PermissionsExt::from_mode(0o755)).unwrap();
        Self { lab, pasted: BTreeSet::new() }
    }

    fn sh(&self, line: &str) -> Run {
        let (home, mut shell) = (self.lab.home.path(), Command::new("/bin/sh"));
        shell.args(["-c", line]).current_dir(home).env_clear().env("HOME", home).env("TMPDIR", home);
        shell.env("PATH", format!("{}/bin:/usr/bin:/bin", home.display()));
        shell.env("KREW_MANIFEST", project("krew/template.yaml"));
        Run::of(shell.env("PLUGIN", env!("CARGO_BIN_EXE_kubectl-kubeletcfg")))
    }

    /// Runs this, and then each command that it has suggested. Any fault at the door has passed by then.
    fn follow(&mut self, args: &str) -> &mut Self {
        let first = self.sh(&format!("kubectl kubeletcfg {args} {WHERE}"));
        self.lab.door.remove_all();
        let suggested = first.suggested();
        assert!(!suggested.is_empty(), "{args} suggests nothing:\n{first}");
        for line in suggested {
            let changes = ["kubeletcfg rollback", "kubeletcfg apply", "kubeletcfg resume"]
                .iter()
                .any(|it| line.contains(it));
            let run = self.sh(&format!("{line}{}", if changes { " --soak 0s" } else { "" }));
            assert!(run.code < 2 && !run.stderr.contains("error:"), "{first}\n$ {line}\n{run}");
            self.pasted.extend(line.split(' ').skip(1).find(|word| *word != "kubeletcfg").map(str::to_owned));
        }
        self
    }
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn after_a_change() {
    let lab = Lab::with_nodes(2);
    let (mut shell, apply) = (Shell::new(&lab), format!("apply {REFERENCES} --yes --soak 0s"));
    lab.write("my refs/worker.yaml", "maxPods: 50");
    shell
        .follow(&format!("{apply} node-1"))
        .follow(&format!("{apply} node-2"))
        .follow("rollback --all --dry-run --soak 0s");
    lab.write("my refs/worker.yaml", MARKER).nodes[0].refuse_marker();
    shell.follow(&format!("{apply} node-1")).follow("runbook node-1");
    shell.sh(&format!("kubectl kubeletcfg {apply} node-1 {WHERE}"));
    shell
        .follow("release --operation none")
        .follow("rollback --operation none")
        .follow("history node-1 --revision 99");
    lab.write("my refs/worker.yaml", "cgroupRoot: /other");
    shell.follow(&format!("{apply} --all"));
    let commands = ["drain", "history", "release", "resume", "rollback", "runbook", "status", "uncordon"];
    assert_eq!(Vec::from_iter(shell.pasted), commands);
}

#[test]
fn after_a_question() {
    let lab = Lab::with_nodes(2);
    let mut shell = Shell::new(&lab);
    lab.nodes[0].write(Node::FLAGS, "KUBELET_EXTRA_ARGS=--max-pods=40\n").restart();
    lab.write("my refs/worker.yaml", "maxPods: 50");
    shell
        .follow(&format!("diff {REFERENCES}"))
        .follow(&format!("diff {REFERENCES} --field 'evictionHard[a b]'"));
    shell
        .follow(&format!("diff {REFERENCES} -l a=b"))
        .follow(&format!("diff {REFERENCES} --snapshot none.json"));
    shell.follow("get zzzzzzzzzzzz").follow(&format!("init --class-label {CLASS_LABEL} --dir 'new refs'"));
    let k3s = json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.1+k3s1"}}});
    assert!(lab.objects.patch(&lab.nodes[1].url(), &k3s));
    shell.follow(&format!("apply {REFERENCES} node-2 --dry-run"));
    lab.nodes[0].write(Node::FLAGS, "KUBELET_EXTRA_ARGS=--reserved-cpus=0\n").restart();
    lab.write("my refs/worker.yaml", "kubeReserved: {cpu: 150m}");
    shell.follow(&format!("apply {REFERENCES} node-1 --dry-run=client"));
    lab.write("my refs/worker.yaml", "maxPods: many");
    shell.follow(&format!("diff {REFERENCES}")).follow("diff");
    assert_eq!(
        Vec::from_iter(shell.pasted),
        ["apply", "audit", "diff", "explain", "export", "get", "init", "lint", "show", "snapshot"]
    );
}

#[test]
fn after_trouble() {
    let lab = Lab::with_nodes(1);
    let (mut shell, diff) = (Shell::new(&lab), format!("diff {REFERENCES}"));
    lab.write("my refs/worker.yaml", "maxPods: 110");
    lab.door.answer("DELETE", "/pods/", || Response::text(500, "{}"));
    shell.follow(&diff);
    assert_eq!(lab.our_pods(&lab.nodes[0]), [""; 0]);
    lab.door.answer("GET", "/nodes", || Response::text(403, "{}"));
    shell.follow(&diff);
    lab.door.answer("POST", "/selfsubjectaccessreviews", || {
        Response::text(201, r#"{"status": {"allowed": false}}"#)
    });
    shell.follow(&format!("apply {REFERENCES} node-1 --yes"));
    lab.nodes[0].sh("systemctl stop kubelet");
    shell.follow(&diff);
    lab.write("my refs/kubeletcfg.yaml", "apiVersion: kubeletcfg/v99");
    shell.follow(&diff);
    assert_eq!(Vec::from_iter(shell.pasted), ["cleanup", "doctor", "krew", "runbook"]);
}

#[test]
fn settings_from_elsewhere_are_carried_along() {
    let lab = Lab::with_nodes(1);
    let mut shell = Shell::new(&lab);
    lab.nodes[0].write(Node::FLAGS, "KUBELET_EXTRA_ARGS=--max-pods=40\n").restart();
    lab.write("my refs/kubeletcfg.yaml", "{classLabel: unset, defaultClass: rest}");
    lab.write("my refs/rest.yaml", "maxPods: 50");
    shell.follow(&format!("diff {REFERENCES} --class rest"));

    assert_eq!(
        shell
            .sh(&format!("kubectl kubeletcfg apply {REFERENCES} --all --yes --soak 0s --write=auto {WHERE}"))
            .code,
        0
    );
    let runbook =
        shell.sh(&format!("kubectl kubeletcfg runbook node-1 {}", WHERE.trim_end_matches("-n ops")));
    assert!(runbook.suggested().iter().any(|it| it.contains(" resume node-1 -n ops ")), "{runbook}");
}

#[test]
fn a_snapshot_names_its_cluster_and_no_size_is_guessed() {
    let (sandbox, snapshot) = (Sandbox::new(), project("tests/fixtures/snapshot/three-nodes.json"));
    sandbox.write("kubeletcfg.yaml", "layers: [{compute: {maxPods: 'cpu * 20'}}]");
    let run = |args: &str| {
        let mut command = sandbox.command(&Vec::from_iter(args.split(' ')));
        Run::of(command.arg("--snapshot").arg(&snapshot)).to_string()
    };
    assert!(run("diff").contains("apply --migrate-flags --all --context admin@kubernetes\n"));
    assert!(run("diff --context mine").contains("apply --migrate-flags --all --context mine\n"));
    let plan = run("apply --dry-run=client --write=auto -o wide");
    assert!(plan.contains("--dir kubeadm-patch --capacity cpu=CPUS,memory=MEMORY,"), "{plan}");
    assert!(plan.contains("--write=auto (this cannot be planned from a snapshot)"), "{plan}");
}

#[test]
fn only_one_module_spells_a_command() {
    let mut grep = Command::new("grep");
    grep.args([
        "-rnE",
        "--include=*.rs",
        r#"(: |")kubectl (kubeletcfg|get|edit|drain|uncordon|apply) "#,
        "src",
    ]);
    let found = Run::of(grep.current_dir(project(""))).stdout;
    let is_exempt = |line: &&str| {
        ["invocation.rs", "examples.rs", "help.rs", "tests", "fit.rs", ".strip_prefix(", ":///"]
            .iter()
            .any(|it| line.contains(it))
    };
    assert!(found.contains("help.rs"), "the search finds nothing at all");
    assert_eq!(Vec::from_iter(found.lines().filter(|line| !is_exempt(line))), [""; 0]);
}
