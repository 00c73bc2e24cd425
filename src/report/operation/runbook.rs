//! The out-of-band procedure: what to do on a node that the cluster no longer reaches.

use std::fmt;

use super::node::destination;
use super::{outcome_words, when};
use crate::plan::NodeReport;
use crate::record::change::{FileStep, Kind, Outcome, STATE_DIR, Summary, Terms};
use crate::record::node::NodeInfo;
use crate::report::text::{escape, indented};
use crate::suggest::{Next, quote};

/// How many seconds the script watches a kubelet.
const LASTING: u32 = 5;

pub struct Runbook<'a> {
    pub name: &'a str,
    /// `None` if the API server could not be asked.
    pub node: Option<&'a NodeInfo>,
    /// The node's last change, and where we have that from.
    pub change: Option<(&'a Summary, &'a str)>,
}

impl<'a> Runbook<'a> {
    pub fn after(report: &'a NodeReport) -> Option<Self> {
        let change = report.change.as_ref().map(|change| (change, "the record of this operation"));
        report.needs_runbook.then_some(Self { name: &report.node.name, node: Some(&report.node), change })
    }

    /// The change, if taking it back could help: one that restarted nothing cannot have stopped a kubelet.
    fn suspect(&self) -> Option<&'a Summary> {
        let restarted = |change: &&Summary| match change.kind {
            Kind::Drill => true,
            Kind::Restart if !change.terms.return_differs() => false,
            _ => change.terms.restarts && change.terms.has_way_back(),
        };
        self.change
            .map(|(change, _)| change)
            .filter(restarted)
            .filter(|it| it.outcome != Some(Outcome::NotStarted))
    }

    /// For `ssh NODE sudo sh`. It is one function, so that a transfer that is cut short runs nothing.
    pub fn script(&self) -> String {
        let say = |text: &str| format!("printf '%s\\n' {}", quote(text));
        let start = "systemctl reset-failed \"$unit\" 2>/dev/null; systemctl start \"$unit\"";
        let work = match self.suspect() {
            None if self.node.is_none() && self.change.is_none() => {
                format!("{}\n{start}", say("The node's last change is not known, so no file is touched."))
            }
            None => format!(
                "{}\n{start}",
                say("No change is on record that could be taken back, so no file is touched.")
            ),
            Some(change) => {
                let confirmed = change.outcome.is_some_and(Outcome::is_verified_change);
                let back = format!(
                    "{}\n{}\nrefused=$?",
                    say(&format!("Taking back {}.", change.title())),
                    long_way(&change.terms, confirmed)
                );
                match confirmed {
                    true => format!(
                        "{start}\nif lasts; then\n  {}\n  conclude 0\nfi\n{back}",
                        say("The last change was verified, and a kubelet lasts with it, so it stays.")
                    ),
                    false => back,
                }
            }
        };
        let next = say(&format!("To establish the node's state: {}", Next::Resume(self.name)));
        format!(
            r#"#!/bin/sh
# The out-of-band procedure for node/{name} ({addresses}). It confirms nothing.
unit={unit} refused=0
lasts() {{
  first=$(systemctl show "$unit" -p InvocationID) && sleep {LASTING} && systemctl is-active --quiet "$unit" &&
    [ "$(systemctl show "$unit" -p InvocationID)" = "$first" ]
}}
conclude() {{
  {next}
  exit "$1"
}}
main() {{
  [ "$(id -u)" = 0 ] || {{ echo 'Nothing was changed: this must run as root.'; exit 1; }}
{work}  if lasts; then
    echo 'A kubelet has run for {LASTING}s, which is not yet a verification.'
    conclude "$refused"
  fi
  echo 'No kubelet lasts. Its last log lines:'
  journalctl -u "$unit" -n 30 --no-pager
  conclude 1
}}
main </dev/null
"#,
            name = escape(self.name),
            addresses = self.addresses(),
            unit = self.unit(),
            work = indented("  ", &work),
        )
    }

    fn unit(&self) -> String {
        self.change.map_or("kubelet".to_owned(), |(change, _)| quote(&change.terms.unit))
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

    fn known(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((change, source)) = self.change else {
            return writeln!(out, "Known:\n  We have no record of a change to this node.");
        };
        let (terms, by) = (&change.terms, escape(&change.author.by));
        writeln!(out, "Known, from {source}:")?;
        writeln!(
            out,
            "  The last change is {} {} by {by}, at {}.",
            change.kind,
            terms.operation,
            when(change.at)
        )?;
        writeln!(out, "  Its outcome is: {}.", outcome_words(change.outcome))?;
        if self.suspect().is_none() {
            return match terms.restarts && !terms.has_way_back() {
                _ if change.kind == Kind::Restart && !terms.return_differs() => {
                    writeln!(out, "  It changed no file, so there is nothing to take back.")
                }
                true => writeln!(
                    out,
                    "  It wrote {}, and had no working file to go back to.",
                    escape(&terms.path)
                ),
                false => {
                    writeln!(out, "  It did not restart the kubelet, so taking it back is unlikely to help.")
                }
            };
        }
        writeln!(out, "  File:          {}", escape(&terms.path))?;
        writeln!(out, "  Candidate:     {}", terms.candidate)?;
        let verified =
            if change.restore_revision.is_some() { "which passed every check" } else { "never verified" };
        writeln!(out, "  Restore point: {} ({}, {verified})", terms.restore_point, destination(change))?;
        for file in &terms.other_files {
            writeln!(out, "  Also:          {}", escape(&file.path))?;
        }
        for checkpoint in &terms.checkpoints {
            writeln!(out, "  A return deletes {} while the kubelet is stopped.", escape(checkpoint))?;
        }
        match (change.closed, terms.guard_restores) {
            (true, _) => Ok(()),
            (false, true) => {
                writeln!(out, "  A guard on the node was told to restore it by itself, and may have done so.")
            }
            (false, false) => writeln!(out, "  Nothing on the node will restore it by itself."),
        }
    }
}

impl fmt::Display for Runbook<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = escape(self.name);
        writeln!(out, "Out-of-band procedure for node/{name} ({})\n", self.addresses())?;
        self.known(out)?;
        writeln!(
            out,
            "Not known:\n  Which file the node has now, and whether its kubelet runs. A stored Ready tells neither.\n"
        )?;
        writeln!(out, "Log in as root, over SSH or a console.\n")?;
        let unit = self.unit();
        let commands = |out: &mut fmt::Formatter<'_>, title: &str, commands: &str| {
            writeln!(out, "{title}\n\n{}", indented("    ", commands))
        };
        let look = format!("systemctl status {unit} --no-pager\njournalctl -u {unit} -n 30 --no-pager");
        commands(out, "See what the kubelet says:", &look)?;
        match self.suspect() {
            Some(change) => {
                let confirmed = change.outcome.is_some_and(Outcome::is_verified_change);
                if confirmed {
                    writeln!(
                        out,
                        "That change was verified, so take it back only if the log points to it.\n"
                    )?;
                }
                let flag = if confirmed { " --even-if-confirmed" } else { "" };
                let short_way = format!("sh {STATE_DIR}/recover {}{flag}", quote(&change.terms.operation));
                commands(out, "The short way back:", &short_way)?;
                commands(
                    out,
                    "Or the long way, which needs only coreutils and systemctl:",
                    &long_way(&change.terms, confirmed),
                )?;
            }
            None => {
                commands(
                    out,
                    "Find its file (--config) and its flags, and mend what the log names:",
                    &format!("systemctl cat {unit}"),
                )?;
                commands(
                    out,
                    "Start it again:",
                    &format!("systemctl reset-failed {unit}\nsystemctl restart {unit}"),
                )?;
            }
        }
        write!(out, "Then, from here, establish the node's state:\n\n    {}\n", Next::Resume(self.name))
    }
}

/// A subshell, so that a refusal does not end the operator's login. All that can fail comes before the guard is stopped.
fn long_way(terms: &Terms, confirmed: bool) -> String {
    let (unit, guard) = (quote(&terms.unit), quote(&terms.guard_unit()));
    let (operation, marks) = (quote(&terms.operation), quote(&format!("{}/marks", terms.folder())));
    let step = |(number, FileStep { path, found, candidate, restore_point }): (u32, FileStep)| {
        let spare = if number == 1 { "restore".to_owned() } else { format!("restore-{number}") };
        format!(
            "  with \"$1\" {} {spare} \\\n    {found} \\\n    {candidate} \\\n    {restore_point}",
            quote(&path)
        )
    };
    let files = (1..).zip(terms.files()).map(step).collect::<Vec<_>>().join(" &&\n");
    let only = |wanted: bool, lines: String| if wanted { lines + "\n" } else { String::new() };
    let not_confirmed =
        r#"[ "$(readlink "$marks/verdict")" != confirmed ] || stop "the change was verified and confirmed""#;
    let before_the_verdict = only(!confirmed, not_confirmed.to_owned());
    let verdict = only(
        !confirmed,
        format!(
            r#"ln -s manual "$marks/verdict" 2>/dev/null || {not_confirmed}
sync "$marks"; systemctl stop {guard} 2>/dev/null || true"#
        ),
    );
    // Frozen and not stopped, since systemd may start a stopped kubelet by itself.
    let checkpoints: Vec<_> = terms.checkpoints.iter().map(|path| quote(path)).collect();
    let signal = format!("systemctl kill --kill-who=main {unit} 2>/dev/null --signal");
    let reset = only(
        !checkpoints.is_empty(),
        format!("{signal}=STOP || true\nrm -f {}; sync\n{signal}=KILL || true", checkpoints.join(" ")),
    );
    let script = format!(
        r#"set -e
marks={marks}
# Each file, with its hashes as found, of the candidate and of the restore point.
each() {{
{files}
}}
with() {{
  file=$2 found=$4 candidate=$5 restore_point=$6 target=$(readlink -f "$2") on_disk=$(hash_of "$2")
  spare=$(dirname "$target")/.kubeletcfg-{operation}-$3 copy={STATE_DIR}/files/$6
  "$1"
}}
stop() {{ echo "Nothing was changed: $1."; exit 1; }}
hash_of() {{ if [ -e "$1" ]; then sha256sum <"$1" | cut -c1-64; else echo absent; fi; }}
is_as_found() {{ [ "$on_disk" = "$found" ]; }}
is_back() {{ [ "$on_disk" = "$restore_point" ]; }}
is_ours() {{ is_back || [ "$on_disk" = "$candidate" ] || stop "somebody has edited $file"; }}
prepare() {{
  [ "$restore_point" != absent ] && ! is_back && [ "$(hash_of "$spare")" != "$restore_point" ] || return 0
  [ "$(hash_of "$copy")" = "$restore_point" ] || stop "the restore point is missing or damaged"
  {{ [ ! -e "$target" ] || cp -a "$target" "$spare"; }} && cat "$copy" >"$spare" || stop "cannot write beside $file"
}}
put_back() {{
  if is_back; then :; elif [ "$restore_point" = absent ]; then rm "$target"; else sync "$spare" && mv -f "$spare" "$target"; fi &&
    sync "$(dirname "$target")"
}}
untouched() {{ [ ! -L "$marks/started" ] || {{ [ ! -L "$marks/trial-replaced" ] && each is_as_found; }}; }}
[ "$(cat {STATE_DIR}/current)" = {operation} ] || stop "there has been a newer change"
if untouched; then
  ln -s void "$marks/verdict" 2>/dev/null || true; systemctl stop {guard} 2>/dev/null || true
  ! untouched || stop "the change never touched the file"
fi
each is_ours
{before_the_verdict}[ ! -L "$marks/return-stopped" ] || ! each is_back || ! systemctl is-active --quiet {unit} ||
  stop "the kubelet already runs on the restore point"
each prepare
{verdict}each put_back
ln -s yes "$marks/return-replaced" 2>/dev/null || true
{reset}systemctl reset-failed {unit} || true; systemctl restart {unit}
ln -s yes "$marks/guard-done" 2>/dev/null || true"#
    );
    format!("(\n{})", indented("  ", &script))
}
