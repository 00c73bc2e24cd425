//! The commands of the README and the guides, taken from the pages. The cluster suite uses this file too.

use super::plugin::{Run, project};

/// The guides that `tests/cluster/guides.rs` follows. The fast suite follows the others.
pub const ON_THE_LAB: [&str; 4] = [
    "docs/guides/watch-for-drift.md",
    "docs/guides/size-reservations.md",
    "docs/guides/upgrade.md",
    "docs/guides/recover.md",
];

/// The start of each command that no test runs as it is written, and the reason.
pub const NOT_RUN: [(&str, &str); 4] = [
    ("cargo install ", ".ci/check-install runs it"),
    ("cargo test", "it would run this test again"),
    ("podman build ", "the lab has no registry to pull from or push to"),
    ("kubectl create job ", "the lab's tests share one cluster; cron_job.rs runs it in its own namespace"),
];

pub struct Step {
    pub command: String,
    /// The output that the page shows.
    pub shown: Vec<String>,
}

/// Each line of an `sh` block, and each line after a `$` in a `console` block.
pub fn steps(page: &str) -> Vec<Step> {
    let text = std::fs::read_to_string(project(page)).unwrap();
    let mut steps: Vec<Step> = Vec::new();
    for block in text.split("```").skip(1).step_by(2) {
        let (language, lines) = block.split_once('\n').unwrap();
        assert!(["sh", "console", "text", "yaml"].contains(&language), "{page} has a block of {language:?}");
        for line in lines.lines().filter(|line| !line.trim().is_empty()) {
            match (language, line.strip_prefix("$ ")) {
                ("sh", _) => steps.push(Step { command: line.trim().to_owned(), shown: Vec::new() }),
                ("console", Some(command)) => {
                    steps.push(Step { command: command.to_owned(), shown: Vec::new() })
                }
                ("console", None) => steps.last_mut().unwrap().shown.push(line.to_owned()),
                _ => {}
            }
        }
    }
    steps
}

/// Gives each command of the page to `run`, and checks its exit code.
pub fn follow(page: &str, mut run: impl FnMut(&Step) -> Run) {
    let mut steps = steps(page);
    steps.retain(|step| !NOT_RUN.iter().any(|(start, _)| step.command.starts_with(start)));
    assert!(!steps.is_empty(), "{page} has no commands");
    for step in steps {
        let result = run(&step);
        println!("$ {}\n{result}", step.command);
        assert!(step.codes().contains(&result.code), "{page}: {}", step.command);
    }
}

impl Step {
    /// 0, unless a comment says `exits with 1`. After `exits with 1 if`, both are right.
    fn codes(&self) -> Vec<i32> {
        let Some((_, rest)) = self.command.split_once("# exits with ") else { return vec![0] };
        let code = rest[..1].parse().unwrap();
        if rest[1..].starts_with(" if ") { vec![0, code] } else { vec![code] }
    }

    /// The command without a question or a long soak, for a test whose node stands for `worker-7`.
    pub fn unattended(&self, node: &str) -> String {
        let mut command = self.command.replace("worker-7", node).replace(" --soak 5s", "");
        for verb in ["apply", "rollback"] {
            let yes = if self.command.contains("--yes") { "" } else { " --yes" };
            command =
                command.replace(&format!("kubeletcfg {verb}"), &format!("kubeletcfg {verb} --soak 1s{yes}"));
        }
        command.replace("kubeletcfg resume", "kubeletcfg resume --soak 1s")
    }
}
