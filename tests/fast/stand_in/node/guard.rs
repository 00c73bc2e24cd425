//! Runs a service from the unit file that the scripts wrote, as systemd would.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::machine::{State, Unit};
use super::process::Process;
use super::root::Root;

pub struct Guard {
    root: Arc<Root>,
    name: String,
    /// As it was at the start: the guard removes its own file.
    unit_file: String,
    starts: u32,
    /// The command that runs, by its place in [`Guard::commands`].
    running: Option<(usize, Process)>,
    restart_at: Option<Instant>,
}

impl Guard {
    pub fn new(root: Arc<Root>, name: &str) -> Self {
        Self {
            root,
            name: name.to_owned(),
            unit_file: String::new(),
            starts: 0,
            running: None,
            restart_at: None,
        }
    }

    pub fn tick(&mut self) {
        if self.restart_at.is_some_and(|at| at <= Instant::now()) {
            self.launch();
        }
        let Some((step, process)) = &mut self.running else { return };
        let (next, Some(status)) = (*step + 1, process.ended()) else { return };
        self.running = None;
        if status.success() {
            self.run(next);
        } else if self.settings("Restart").any(|when| when == "on-failure") {
            let seconds = self.settings("RestartSec").last().map_or(0.1, |text| text.parse().unwrap());
            self.restart_at = Some(Instant::now() + Duration::from_secs_f64(seconds));
        }
    }

    fn launch(&mut self) {
        (self.starts, self.restart_at) = (self.starts + 1, None);
        self.run(0);
    }

    fn run(&mut self, step: usize) {
        let Some(line) = self.commands().nth(step) else { return };
        let mut words = line.split_whitespace();
        let mut command = self.root.command(words.next().unwrap());
        let journal = File::options().create(true).append(true).open(self.journal_path()).unwrap();
        command.args(words).stdout(journal.try_clone().unwrap()).stderr(journal);
        self.running = Some((step, Process::start(&mut command)));
    }

    fn commands(&self) -> impl Iterator<Item = &str> {
        self.settings("ExecStartPre").chain(self.settings("ExecStart"))
    }

    fn settings(&self, key: &'static str) -> impl Iterator<Item = &str> {
        self.unit_file.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
    }

    fn journal_path(&self) -> PathBuf {
        self.root.path(&format!("/var/log/{}.journal", self.name))
    }
}

impl Unit for Guard {
    fn start(&mut self) -> bool {
        if self.running.is_none() {
            let path = self.root.path(&format!("/etc/systemd/system/{}.service", self.name));
            let Ok(unit_file) = fs::read_to_string(path) else { return false };
            self.unit_file = unit_file;
            self.launch();
        }
        true
    }

    fn stop(&mut self) {
        (self.running, self.restart_at) = (None, None);
    }

    fn kill(&mut self) {
        self.running.iter_mut().for_each(|(_, process)| process.kill());
        self.tick();
    }

    fn state(&self) -> State {
        match &self.running {
            Some((step, _)) if *step < self.settings("ExecStartPre").count() => State::StartPre,
            Some((_, process)) => State::Running { pid: process.pid() },
            None if self.restart_at.is_some() => State::AutoRestart,
            None => State::Dead,
        }
    }

    fn starts(&self) -> u32 {
        self.starts
    }

    fn journal(&self, _since: i64) -> String {
        fs::read_to_string(self.journal_path()).unwrap_or_default()
    }
}
