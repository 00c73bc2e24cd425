//! The runbook: how to recover a node that cannot be reached through the cluster.

use std::fmt;

use super::node::destination;
use super::{ending_words, when};
use crate::hint::Next;
use crate::node::guard::recover_script;
use crate::plan::NodeReport;
use crate::record::change::{Kind, Outcome, STATE_DIR, Summary};
use crate::record::node::NodeInfo;
use crate::report::invocation::Invocation;
use crate::report::text::{escape, indented, quote};

pub struct Runbook<'a> {
    pub name: &'a str,
    /// `None` if the API server could not be queried.
    pub node: Option<&'a NodeInfo>,
    /// The node's last change, and where that record was read from.
    pub change: Option<(&'a Summary, &'a str)>,
    pub invocation: &'a Invocation,
}

impl<'a> Runbook<'a> {
    pub fn after(report: &'a NodeReport, invocation: &'a Invocation) -> Option<Self> {
        let change = report.change.as_ref().map(|change| (change, "the record of this operation"));
        report.needs_runbook.then_some(Self {
            name: &report.node.name,
            node: Some(&report.node),
            change,
            invocation,
        })
    }

    /// The last change, if reverting it could help. A change without a restart cannot have stopped the kubelet.
    fn suspect(&self) -> Option<&'a Summary> {
        let restarted = |change: &&Summary| match change.kind {
            Kind::Drill => true,
            Kind::Restart if !change.terms.return_differs() => false,
            _ => change.terms.restarts && change.terms.can_be_reverted(),
        };
        self.change
            .map(|(change, _)| change)
            .filter(restarted)
            .filter(|it| it.outcome != Some(Outcome::NotStarted))
    }

    /// A script for `ssh NODE sudo sh`. The work is in one function, so a truncated transfer runs nothing.
    pub fn script(&self) -> String {
        let operation = |change: &Summary| change.terms.operation.clone();
        let started =
            self.change.map(|(change, _)| change).filter(|it| it.outcome != Some(Outcome::NotStarted));
        let kubelet_version = self.node.map(|node| node.kubelet_version.clone());
        let variables = [
            ("state", STATE_DIR.to_owned()),
            ("node", self.name.to_owned()),
            ("unit", self.change.map(|(change, _)| change.terms.unit.clone()).unwrap_or_default()),
            ("recorded", started.map(operation).unwrap_or_default()),
            ("unverified", self.suspect().filter(|it| !is_verified(it)).map(operation).unwrap_or_default()),
            ("lint", self.invocation.spell(&Next::Lint { path: "-".to_owned(), kubelet_version })),
            ("resume", self.resume()),
        ];
        let variables = variables.map(|(name, value)| format!("{name}={}\n", quote(&value))).concat();
        format!(
            "#!/bin/sh\n\
             # The recovery runbook for node/{} ({}). This script never confirms a change.\n\
             main() {{\n\
             [ \"$(id -u)\" = 0 ] || {{ echo 'Nothing was changed: this script must run as root.'; exit 1; }}\n\
             {variables}\n{}}}\n\
             main \"$@\" </dev/null\n",
            escape(self.name),
            self.addresses(),
            recover_script(),
        )
    }

    fn resume(&self) -> String {
        let namespace = self.change.map(|(change, _)| change.author.namespace.clone());
        let namespace = namespace.filter(|it| !it.is_empty());
        self.invocation.spell(&Next::ResumeIn { node: self.name.to_owned(), namespace })
    }

    fn addresses(&self) -> String {
        let stored = self.change.iter().flat_map(|(change, _)| &change.addresses);
        let current = self.node.iter().flat_map(|node| &node.addresses).map(|it| &it.address);
        let mut addresses: Vec<_> = if self.node.is_some() { current.collect() } else { stored.collect() };
        addresses.retain(|address| *address != self.name);
        match addresses.iter().map(|address| escape(address)).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => "its address is not known".to_owned(),
            some => some,
        }
    }

    fn write_known_facts(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((change, source)) = self.change else {
            return writeln!(
                out,
                "What is known:\n  The plugin has no record of a change to this node, so there may be nothing to restore."
            );
        };
        let terms = &change.terms;
        let by = escape(&change.author.by);
        writeln!(out, "What is known, from {source}:")?;
        writeln!(
            out,
            "  The last change is {} {} by {by}, at {}.",
            change.kind,
            terms.operation,
            when(change.at)
        )?;
        writeln!(out, "  Its outcome is: {}.", ending_words(change.outcome, change.is_manual))?;
        if self.suspect().is_none() {
            return match terms.restarts && !terms.can_be_reverted() {
                _ if change.kind == Kind::Restart && !terms.return_differs() => {
                    writeln!(out, "  It changed no file, so there is nothing to revert.")
                }
                true => writeln!(
                    out,
                    "  It wrote {}. There was no working file to use as a restore point.",
                    escape(&Vec::from_iter(terms.files.iter().map(|file| file.path.as_str())).join(", "))
                ),
                false => {
                    writeln!(out, "  It did not restart the kubelet, so reverting it is unlikely to help.")
                }
            };
        }
        for file in &terms.files {
            writeln!(out, "  File: {}", escape(&file.path))?;
        }
        let verified =
            if change.restore_revision.is_some() { "passed every check" } else { "was never verified" };
        writeln!(out, "  The restore point is {}, which {verified}.", destination(change))?;
        for checkpoint in &terms.checkpoints {
            writeln!(out, "  A restore deletes {} while the kubelet is stopped.", escape(checkpoint))?;
        }
        match (change.closed, terms.guard_restores) {
            (true, _) => Ok(()),
            (false, true) => {
                writeln!(
                    out,
                    "  The guard on the node was set to revert automatically, and may have done so."
                )
            }
            (false, false) => writeln!(out, "  The node will not revert this change automatically."),
        }
    }
}

/// Whether the node has passed every check since this change began.
fn is_verified(change: &Summary) -> bool {
    change.outcome.is_some_and(Outcome::is_verified_change) || change.verified_since.is_some()
}

const WHAT_IT_DOES: &str = "\
The script finds the cause first. If files are the cause, it saves them aside and restores the
last-known-good. If that does not help, it puts back what it found. It also reverts a change that
was never verified, unless the cause lies elsewhere.";

impl fmt::Display for Runbook<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = escape(self.name);
        writeln!(out, "Recovery runbook for node/{name} ({})\n", self.addresses())?;
        self.write_known_facts(out)?;
        writeln!(
            out,
            "What is not known:\n  Which file the node has now, and whether its kubelet is running.\n  \
             The Node's Ready condition can be out of date, so do not rely on it.\n"
        )?;
        let commands = |out: &mut fmt::Formatter<'_>, title: &str, commands: &str| {
            writeln!(out, "{title}\n\n{}", indented("    ", commands))
        };
        let script = self.invocation.spell(&Next::Runbook(self.name.to_owned()));
        let over_ssh = format!("{script} -o script | ssh {} sudo sh", quote(self.name));
        commands(out, "From your own machine, send the recover script to the node:", &over_ssh)?;
        writeln!(out, "{WHAT_IT_DOES}\n")?;
        if self.change.is_some() {
            let recover = format!("sh {STATE_DIR}/recover");
            commands(out, "Or, as root on the node's console, run the node's own copy:", &recover)?;
            if let Some(change) = self.suspect() {
                let flag = if is_verified(change) { " --even-if-confirmed" } else { "" };
                let revert = format!("{recover} {}{flag}", quote(&change.terms.operation));
                commands(
                    out,
                    "To revert the last change whatever the cause, run this there instead:",
                    &revert,
                )?;
            }
        } else {
            let inspect = "systemctl status kubelet --no-pager\njournalctl -u kubelet -n 30 --no-pager";
            commands(out, "Or, as root on the node's console, read the kubelet's error:", inspect)?;
        }
        write!(
            out,
            "Then, from your own machine, check and record the node's state:\n\n    {}\n",
            self.resume()
        )
    }
}
