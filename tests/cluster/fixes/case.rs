//! A case plants a finding, sees it named, does what the output says, and sees it go.
//!
//! The fast suite includes this file and `cases.rs`, and runs the cases for which the stand-in lab is faithful.

use super::Run;

const KUBELET_FILE: &str = "/var/lib/kubelet/config.yaml";

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    /// The output has these words while the finding is there.
    pub finding: &'static str,
    /// Where the suggestions come from: a file below `src`, and a part of one line in it.
    pub sources: &'static [(&'static str, &'static str)],
    pub plant: &'static [Step],
    /// The arguments of the plugin that show the finding. `$NODE` is the node's name.
    pub ask: &'static str,
    pub fix: &'static [Step],
    /// A script that undoes what restoring the kubelet's files does not.
    pub repair: &'static str,
    pub needs_a_kubelet: bool,
    /// Whether it runs without `--ignored`.
    pub is_sampled: bool,
}

/// A suggestion is the text from the given words to the end of their line, exactly as it was printed.
#[derive(Clone, Copy)]
pub enum Step {
    /// Runs a suggestion in the user's shell.
    Paste(&'static str),
    /// Runs a suggestion on the node.
    OnNode(&'static str),
    /// Repeats the last command with the suggested flags.
    Add(&'static str),
    /// Repeats the last command with the second words, which were suggested, in place of the first.
    Replace(&'static str, &'static str),
    /// Sets these fields in the kubelet's file.
    Set(&'static str),
    /// Replaces the kubelet's file.
    Write(&'static str),
    Flags(&'static str),
    /// `$FILE` is the kubelet's file.
    Script(&'static str),
    /// Writes `r.yaml`.
    Reference(&'static str),
    /// Runs the plugin, which must succeed.
    Plugin(&'static str),
    Restart,
    Reboot,
    /// Starts two Pods that a drain may evict.
    Pods,
    /// Leaves a trial of this reference unfinished on another node.
    KillTrialElsewhere(&'static str),
}

/// What a lab does for a case.
pub trait Bench {
    fn node(&self) -> &str;
    fn write(&self, name: &str, text: &str);
    fn write_on_node(&self, path: &str, text: &str);
    fn shell(&self, line: &str) -> Run;
    /// Runs a script on the node, which must succeed, and waits until the kubelet answers.
    fn on_node(&self, script: &str);
    /// Takes a step that each lab takes in its own way.
    fn take(&self, step: Step);
}

struct Attempt<'a> {
    bench: &'a dyn Bench,
    /// The last command that was asked or repeated, and its result.
    last: Option<(String, Run)>,
    transcript: String,
}

impl Case {
    /// The error has the whole transcript.
    pub fn run(&self, bench: &dyn Bench) -> Result<(), String> {
        bench.write("kubeletcfg.yaml", "soak: 0s");
        bench.write("r.yaml", "enableServer: true");
        let mut attempt = Attempt { bench, last: None, transcript: String::new() };
        attempt.follow(self).map_err(|fault| format!("{}: {fault}\n{}", self.name, attempt.transcript))
    }
}

impl Attempt<'_> {
    fn follow(&mut self, case: &Case) -> Result<(), String> {
        let ask = format!("kubectl kubeletcfg {}", case.ask);
        case.plant.iter().try_for_each(|step| self.take(*step))?;
        self.ask(ask.clone());
        if !self.output().contains(case.finding) {
            return Err("the finding was not named".to_owned());
        }
        case.fix.iter().try_for_each(|step| self.take(*step))?;
        if !matches!(case.fix.last(), Some(Step::Add(_) | Step::Replace(..))) {
            self.ask(ask);
        }
        match &self.last {
            _ if self.output().contains(case.finding) => Err("the finding is still there".to_owned()),
            Some((_, run)) if run.code == 0 => Ok(()),
            _ => Err("the finding is gone, but the command fails".to_owned()),
        }
    }

    fn take(&mut self, step: Step) -> Result<(), String> {
        let last = self.last.as_ref().map(|(line, _)| line.clone()).unwrap_or_default();
        match step {
            Step::Paste(start) => self.succeed(&self.suggestion(start)?)?,
            Step::Plugin(args) => self.succeed(&format!("kubectl kubeletcfg {args}"))?,
            Step::OnNode(start) => {
                let script = self.suggestion(start)?;
                self.transcript += &format!("# {script}\n");
                self.bench.on_node(&script);
            }
            Step::Add(start) => self.ask(format!("{last} {}", self.suggestion(start)?)),
            Step::Replace(old, new) => {
                self.suggestion(new)?;
                self.ask(last.replace(old, new));
            }
            Step::Flags(flags) => {
                self.bench.write_on_node("/etc/default/kubelet", &format!("KUBELET_EXTRA_ARGS={flags}\n"));
            }
            Step::Write(text) => self.bench.write_on_node(KUBELET_FILE, text),
            Step::Script(script) => self.bench.on_node(&script.replace("$FILE", KUBELET_FILE)),
            Step::Reference(text) => self.bench.write("r.yaml", text),
            _ => self.bench.take(step),
        }
        Ok(())
    }

    fn ask(&mut self, line: String) {
        let run = self.run(&line);
        self.last = Some((line, run));
    }

    fn succeed(&mut self, line: &str) -> Result<(), String> {
        if self.run(line).code == 0 { Ok(()) } else { Err(format!("this failed: {line}")) }
    }

    /// `--yes` stands for the answer at the prompt. Nothing else is added.
    fn run(&mut self, line: &str) -> Run {
        let asks =
            ["apply", "restart", "rollback"].iter().any(|it| line.contains(&format!("kubeletcfg {it} ")));
        let line = line.replace("$NODE", self.bench.node()) + if asks { " --yes" } else { "" };
        let run = self.bench.shell(&line);
        self.transcript += &format!("$ {line}\n{run}\n");
        run
    }

    fn output(&self) -> String {
        self.last.iter().map(|(_, run)| format!("{}\n{}", run.stdout, run.stderr)).collect()
    }

    fn suggestion(&self, start: &str) -> Result<String, String> {
        let output = self.output();
        let start = &start.replace("$NODE", self.bench.node());
        let found = output.lines().find_map(|line| Some(line[line.find(start)?..].to_owned()));
        found.ok_or_else(|| format!("{start:?} was not suggested"))
    }
}
