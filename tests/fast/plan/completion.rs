//! Completion, as kubectl and bash ask for it.

use std::process::Command;

use crate::plugin::{Run, Sandbox};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-kubeletcfg");

fn complete(line: &str) -> String {
    let words: Vec<_> = ["__complete"].into_iter().chain(line.split(' ')).collect();
    let run = Sandbox::new().run(&words);
    assert_eq!((run.code, run.stderr.as_str()), (0, ""), "{line}");
    run.stdout.lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn commands_flags_and_values_are_offered_where_they_fit() {
    let cases = [
        ("ro", "rollback :4"),
        ("--context prod ro", "rollback :4"),
        ("apply --max-un", "--max-unavailable :4"),
        ("apply --kubeco", "--kubeconfig :4"),
        ("apply -o ", "json yaml :4"),
        ("apply --drain=n", "needed :4"),
        ("apply --allow pod-loss,pr", "pod-loss,pressure :4"),
        ("diff --field maxPo", "maxPods :4"),
        ("diff -f ", ":0"),
        ("completion f", "fish :4"),
        ("apply --soak ", ":4"),
        // Without a cluster there are no names, and no complaint.
        ("apply --drain ", ":4"),
        ("nonsense --what ever", ":4"),
    ];
    for (line, expected) in cases {
        assert_eq!(complete(line), expected, "{line:?}");
    }
}

#[test]
fn a_link_with_the_helpers_name_and_the_bash_script_both_complete() {
    let sandbox = Sandbox::new();
    let helper = sandbox.path().join("kubectl_complete-kubeletcfg");
    std::os::unix::fs::symlink(PLUGIN, &helper).unwrap();
    assert!(Run::of(Command::new(helper).arg("app")).stdout.starts_with("apply\t"));

    std::os::unix::fs::symlink(PLUGIN, sandbox.path().join("kubectl-kubeletcfg")).unwrap();
    let script = sandbox.run(&["completion", "bash"]).stdout
        + r#"COMP_LINE='kubectl-kubeletcfg apply --dry-run=s' COMP_POINT=99; _kubectl_kubeletcfg; echo "${COMPREPLY[*]}""#;
    let path = format!("{}:/usr/bin:/bin", sandbox.path().display());
    assert_eq!(
        Run::of(Command::new("bash").args(["-c", &script]).env_clear().env("PATH", path)).stdout,
        "server\n"
    );
}
