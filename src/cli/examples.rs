//! The examples in each command's help.

use clap::Command;

/// A command line without the plugin's name, and what it does. Its first word decides where it is shown.
const EXAMPLES: &[(&str, &str)] = &[
    ("diff -f references/", "Compare every node with the reference of its class"),
    ("diff -f worker.yaml -l pool=web -u", "Compare some nodes with one file, as a unified diff"),
    ("diff -f references/ --active-only", "Look only at what the kubelets run with, and make no Pod"),
    ("diff --kubelet-version 1.35", "Find the kubelets that this upgrade would stop"),
    ("diff --like worker-7 -l pool=web", "Find how nodes differ from one that works, with no references"),
    ("get maxPods kubeReserved", "See which nodes run with which values"),
    ("get 'evictionHard[memory.available]' -l pool=web", "See one entry of a map on some nodes"),
    ("explain kubeReserved", "Learn what changing a field risks, and which gates watch over it"),
    ("show worker-7 -f references/", "See where each of a node's values comes from"),
    ("snapshot > fleet.json", "Record the fleet, to diff and plan without a cluster"),
    ("doctor", "Find out what you may read and change"),
    ("doctor --print-manifest", "Print the namespace and the roles that the plugin needs"),
    ("cleanup --dry-run", "List the debug Pods that would be removed"),
    ("apply -f references/ worker-7", "Change one node, after a look at its plan"),
    ("apply -f references/ --all --max-unavailable 10%", "Roll out: a canary of each class, then waves"),
    (
        "apply -f references/ --class gpu --drain=needed --ignore-daemonsets",
        "Drain the nodes that would lose Pods",
    ),
    ("apply -f references/ --dry-run=client --snapshot fleet.json", "Show the plan with no cluster"),
    ("apply -f references/ --all --write=auto", "Also change the flags that override the file"),
    ("apply -f references/ --all --dry-run=server -o json > plan.json", "Make a plan to be reviewed"),
    ("apply --plan plan.json --yes", "Carry out that plan, and nothing else"),
    ("apply --migrate-flags --all", "Move deprecated flags into the file"),
    (
        "apply -f static-cpus.yaml -l pool=db --reset-managers --drain --ignore-daemonsets",
        "Change the CPU manager's policy",
    ),
    ("rollback worker-7", "Take back a node's last apply"),
    ("rollback --operation 20260314-091500-1f2e", "Take back one operation on all its nodes"),
    ("restart -l pool=web", "Restart kubelets in waves, with every gate and check"),
    ("status", "See what is unfinished or quarantined"),
    ("history", "List the cluster's operations"),
    ("history --field maxPods --since 7d", "Find who changed a field last week, where and why"),
    ("history worker-7 --revision 3", "See one revision of a node"),
    ("resume worker-7", "Settle a change whose run was interrupted"),
    ("release --operation 20260314-091500-1f2e", "Allow the values of a failed operation again"),
    ("runbook worker-7", "Get the commands to paste on a node whose kubelet is down"),
    ("runbook worker-7 -o script | ssh worker-7 sudo sh", "Run that procedure there"),
    ("drill worker-7", "Prove on one node that the guard brings a kubelet back"),
    ("lint -f references/ --kubelet-version 1.34", "Check the references, as in a pull request"),
    ("render --config config.yaml -- --max-pods=30", "See what a kubelet would make of a file and its flags"),
    (
        "init --class-label node.kubernetes.io/instance-type",
        "Write a reference for each class from what its nodes run",
    ),
    ("export -f worker.yaml --format kubeadm-patch", "Keep the values through kubeadm's upgrades"),
    ("export -f worker.yaml --format k3s", "Get what to paste into the config.yaml of k3s"),
    ("export -f references/ --format drop-in --dir out", "Write a drop-in for each class"),
    (
        "completion kubectl > ~/.local/bin/kubectl_complete-kubeletcfg",
        "Complete after `kubectl kubeletcfg`; the file must be executable and on PATH",
    ),
    (
        "completion bash > ~/.local/share/bash-completion/completions/kubectl-kubeletcfg",
        "Complete after `kubectl-kubeletcfg`",
    ),
];

pub fn add(plugin: Command) -> Command {
    plugin.mut_subcommands(|command| {
        let text = of(command.get_name())
            .lines()
            .map(|line| format!("  {line}").trim_end().to_owned())
            .collect::<Vec<_>>();
        command.after_help(format!("Examples:\n{}", text.join("\n")))
    })
}

/// As lines of a shell.
pub fn of(command: &str) -> String {
    let own = EXAMPLES.iter().filter(|(line, _)| line.split(' ').next() == Some(command));
    own.map(|(line, purpose)| format!("# {purpose}\nkubectl kubeletcfg {line}\n"))
        .collect::<Vec<_>>()
        .join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_each_of_them_parses() {
        for command in crate::cli::command().get_subcommands() {
            let examples = of(command.get_name());
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for line in examples.lines().filter_map(|line| line.strip_prefix("kubectl ")) {
                let words = line
                    .split(' ')
                    .take_while(|&word| word != ">" && word != "|")
                    .map(|word| word.trim_matches('\''));
                crate::cli::command()
                    .try_get_matches_from(words)
                    .unwrap_or_else(|error| panic!("{line}: {error}"));
            }
        }
    }
}
