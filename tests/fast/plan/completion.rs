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

/// A shell that finds the plugin, and nothing of the user's.
fn shell(sandbox: &Sandbox, name: &str) -> Command {
    let plugins = std::path::Path::new(PLUGIN).parent().unwrap();
    let mut shell = Command::new(name);
    shell.env_clear().env("HOME", sandbox.path()).env("PATH", format!("{}:/usr/bin:/bin", plugins.display()));
    shell
}

#[test]
fn commands_flags_and_values_are_offered_where_they_fit() {
    let cases = [
        ("ro", "rollback :4"),
        ("--context prod ro", "rollback :4"),
        ("apply --max-un", "--max-unavailable :4"),
        ("apply --kubeco", "--kubeconfig :4"),
        ("apply -o ", "wide markdown json yaml :4"),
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

    let script = sandbox.run(&["completion", "bash"]).stdout
        + r#"COMP_LINE='kubectl-kubeletcfg apply --dry-run=s' COMP_POINT=99; _kubectl_kubeletcfg; echo "${COMPREPLY[*]}""#;
    assert_eq!(Run::of(shell(&sandbox, "bash").args(["-c", &script])).stdout, "server\n");
}

#[test]
#[ignore = "needs zsh and fish; .ci/run installs them and runs this"]
fn zsh_and_fish_complete() {
    let sandbox = Sandbox::new();
    let line = "kubectl-kubeletcfg apply --dry-run=s";
    let fish = format!("kubectl-kubeletcfg completion fish | source; complete --do-complete '{line}'");
    assert_eq!(Run::of(shell(&sandbox, "fish").args(["-c", &fish])).stdout, "--dry-run=server\n");

    let mut zsh = shell(&sandbox, "zsh");
    zsh.arg("--no-rcs").env("TERM", "xterm");
    let mut zsh = rexpect::session::spawn_command(zsh, Some(60_000)).unwrap();
    // What the line has become is printed in capitals, so that its echo is not taken for it.
    let setup = "autoload -U compinit; compinit -uD; source <(kubectl-kubeletcfg completion zsh); \
        show() { print -r -- ${(U)BUFFER} }; zle -N show; bindkey '^T' show; print ${(U):-ready}";
    zsh.send_line(setup).unwrap();
    zsh.exp_string("READY").unwrap();
    zsh.send(&format!("{line}\t")).unwrap();
    zsh.send_control('t').unwrap();
    zsh.exp_string("--DRY-RUN=SERVER").unwrap();
    zsh.send_control('u').unwrap();
    zsh.send_line("exit").unwrap();
}
