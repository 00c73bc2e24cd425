//! The examples in each command's help.

use clap::Command;

/// A command line without the plugin's name, and what it does. Its first word decides where it is shown.
const EXAMPLES: &[(&str, &str)] = &[
    ("audit", "See what is wrong with the kubelets, and what to set"),
    ("audit --sample 30m -l pool=web", "Measure some nodes for 30 minutes, to include their peaks"),
    ("audit --files", "Also check files, flags and the next start, with a debug Pod on each node"),
    ("audit -o reference > fixes.yaml", "Write the fixes as a reference, for apply --write=auto -f"),
    ("diff -f references/", "Compare every node with the reference of its class"),
    ("diff -f worker.yaml -l pool=web -u", "Compare some nodes with one file, as a unified diff"),
    ("diff -f references/ --active-only", "Compare only the running values, without debug Pods"),
    ("diff --kubelet-version 1.35", "Find the kubelets that would not start after an upgrade to 1.35"),
    ("diff --like worker-7 -l pool=web", "Compare nodes with a working node, without references"),
    ("diff --like last-month.json", "See what has changed since a snapshot, of this cluster or another"),
    ("get maxPods kubeReserved", "See which nodes run with which values"),
    ("get 'evictionHard[memory.available]' -l pool=web", "See one entry of a map on some nodes"),
    ("explain kubeReserved", "See the risk of changing a field, and the safety gates that check it"),
    ("show worker-7 -f references/", "See where each of a node's values comes from"),
    ("snapshot > fleet.json", "Save the state of all nodes, to diff and plan without a cluster"),
    ("doctor", "Check which nodes you can read and change"),
    ("doctor --print-manifest", "Print the namespace and the roles that the plugin needs"),
    ("cleanup --dry-run", "List the debug Pods that would be removed"),
    ("apply -f references/ worker-7", "Review the plan for one node, then change it"),
    (
        "apply -f references/ --all --max-unavailable 10%",
        "Change one node of each class first, then the others in waves",
    ),
    (
        "apply -f references/ --class gpu --drain=needed --ignore-daemonsets",
        "Drain the nodes that would lose Pods",
    ),
    ("apply -f references/ --dry-run=client --snapshot fleet.json", "Show the plan without a cluster"),
    ("apply -f references/ --all --write=auto", "Also change the flags that override the file"),
    ("apply -f references/ --all --dry-run=server -o json > plan.json", "Save a plan for review"),
    ("apply --plan plan.json --yes", "Apply exactly that plan"),
    ("apply worker-7 --set logging.verbosity=4", "Change one value on one node, without references"),
    ("apply worker-7 --set maxPods=150 --allow concurrent", "Change one node while a rollout is running"),
    ("apply --kubelet-version 1.35 --all", "Remove the flags and feature gates that kubelet 1.35 refuses"),
    ("apply --migrate-flags --all", "Move deprecated flags into the configuration file"),
    (
        "apply -f static-cpus.yaml -l pool=db --reset-managers --drain --ignore-daemonsets",
        "Change the CPU manager's policy",
    ),
    ("rollback worker-7", "Undo the last apply on a node"),
    ("rollback --operation 20260314-091500-1f2e", "Undo one operation on all its nodes"),
    ("restart -l pool=web", "Restart kubelets in waves, with the same safety checks as apply"),
    ("status", "See unfinished changes and quarantined values"),
    ("history", "List the cluster's operations"),
    ("history --field maxPods --since 7d", "Find who changed a field in the last 7 days, where and why"),
    ("history worker-7 --revision 3", "See one revision of a node"),
    ("resume worker-7", "Finish a change that was interrupted"),
    ("release --operation 20260314-091500-1f2e", "Allow the values of a failed operation again"),
    ("runbook worker-7", "Show how to recover a node whose kubelet is down"),
    (
        "runbook worker-7 -o script | ssh worker-7 sudo sh",
        "Find the cause, and restore the files if they are the cause",
    ),
    ("drill worker-7", "Test on one node that a stopped kubelet is recovered automatically"),
    ("lint -f references/ --kubelet-version 1.34", "Check the references, for example in CI"),
    (
        "render --config config.yaml -- --max-pods=30",
        "See the configuration that results from a file and flags",
    ),
    (
        "init --class-label node.kubernetes.io/instance-type",
        "Write a reference for each class from its nodes' running configuration",
    ),
    (
        "export -f worker.yaml --format kubeadm-patch",
        "Print a patch that keeps the values after a kubeadm upgrade",
    ),
    ("export -f worker.yaml --format k3s", "Print the values for the config.yaml of k3s"),
    ("export -f references/ --format drop-in --dir out", "Write a drop-in for each class"),
    (
        "completion kubectl > ~/.local/bin/kubectl_complete-kubeletcfg",
        "Set up completion for `kubectl kubeletcfg`. The file must be executable and on PATH",
    ),
    (
        "completion bash > ~/.local/share/bash-completion/completions/kubectl-kubeletcfg",
        "Set up bash completion for `kubectl-kubeletcfg`",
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

/// The examples of one command, as shell lines with comments.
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
