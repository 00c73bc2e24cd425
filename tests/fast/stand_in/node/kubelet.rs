//! The kubelet's unit. Its process does nothing, but the scripts look for it in /proc.

use std::fs;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::machine::{State, Unit, invocation_id};
use super::process::Process;
use super::render::Sources;
use super::root::{KUBELET, Root};
use super::status::Status;
use super::{Node, relocate};

/// /proc tells a start only to a hundredth of a second, and the heartbeat must be clearly later.
const START_UP: Duration = Duration::from_millis(50);
const LEASE_RENEWAL: Duration = Duration::from_secs(1);
/// As in kubeadm's unit.
const RESTART_DELAY: Duration = Duration::from_secs(10);

pub struct Kubelet {
    pub starts: u32,
    automatic_restarts: u32,
    pub fatal_text: Option<String>,
    pub holds_pods: bool,
    root: Arc<Root>,
    status: Status,
    running: Option<Invocation>,
    restart_at: Option<Instant>,
    /// Each line with its second.
    journal: Vec<(i64, String)>,
}

struct Invocation {
    process: Process,
    configz: Value,
    started: Timestamp,
    has_reported: bool,
    report_at: Instant,
}

impl Kubelet {
    pub fn new(root: Arc<Root>, status: Status) -> Self {
        let (running, restart_at, journal) = (None, None, Vec::new());
        Self {
            starts: 0,
            automatic_restarts: 0,
            fatal_text: None,
            holds_pods: false,
            root,
            status,
            running,
            restart_at,
            journal,
        }
    }

    /// `None` unless it answers.
    pub fn configz(&self) -> Option<&Value> {
        self.running.as_ref().filter(|running| running.has_reported).map(|running| &running.configz)
    }

    pub fn metrics(&self) -> Option<String> {
        let started = self.running.as_ref().filter(|running| running.has_reported)?.started;
        Some(format!("process_start_time_seconds {}\n", started.as_duration().as_secs_f64()))
    }

    /// As a crash in a unit with no `RestartSec`.
    pub fn crash(&mut self) {
        self.exit("panic: late");
        self.restart_at = Some(Instant::now());
        self.tick();
    }

    pub fn tick(&mut self) {
        if self.running.as_mut().is_some_and(|running| running.process.ended().is_some()) {
            self.exit("killed");
        }
        if self.restart_at.is_some_and(|at| at <= Instant::now()) {
            let count = self.automatic_restarts + 1;
            self.start();
            self.automatic_restarts = count;
        }
        let Some(running) = &mut self.running else { return };
        let max_pods = running.configz["maxPods"].as_u64().unwrap();
        if running.report_at <= Instant::now() {
            if !running.has_reported {
                self.status.report_ready(max_pods);
            }
            self.status.renew_lease();
            (running.has_reported, running.report_at) = (true, Instant::now() + LEASE_RENEWAL);
        }
        if running.has_reported && !self.holds_pods {
            self.status.admit_pods(max_pods);
        }
    }

    fn exit(&mut self, last_words: &str) {
        self.stop();
        self.journal.push((Timestamp::now().as_second(), format!("{last_words}\n")));
        self.restart_at = Some(Instant::now() + RESTART_DELAY);
    }

    fn flags(&self) -> Vec<String> {
        let file = fs::read_to_string(self.root.path(Node::FLAGS)).unwrap_or_default();
        let extra = file.lines().rev().find_map(|line| line.strip_prefix("KUBELET_EXTRA_ARGS="));
        let line =
            format!("--config={} {}", Node::CONFIG, extra.unwrap_or_default().trim_matches(['"', '\'']));
        line.split_whitespace().map(str::to_owned).collect()
    }

    fn load(&self, flags: &[String]) -> Result<Value, String> {
        let flags: Vec<_> = flags.iter().map(|flag| relocate::host_script(&self.root, flag)).collect();
        let sources = Sources::read(&self.root, &flags, None)?;
        match &self.fatal_text {
            Some(text) if sources.contain(text) => Err(format!("cannot run with {text}")),
            _ => sources.render(),
        }
    }

    fn show_in_proc(&self, pid: u32, flags: &[String]) {
        let at = |file: &str| format!("/proc/{pid}/{file}");
        let stat = fs::read_to_string(at("stat")).unwrap();
        let mut fields: Vec<_> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
        // The reading script knows the kubelet by its threads.
        fields[17] = "12";
        self.root.write(&at("stat"), format!("{pid} (kubelet) {}", fields.join(" ")));
        self.root.write(&at("cmdline"), format!("{KUBELET}\0{}\0", flags.join("\0")));
        self.root.write(&at("environ"), format!("INVOCATION_ID={}\0", invocation_id(self.starts)));
        self.root.link(&at("exe"), self.root.path(KUBELET));
        self.root.show_process(pid, "kubelet", "system.slice/kubelet.service");
    }
}

impl Unit for Kubelet {
    fn start(&mut self) -> bool {
        if self.running.is_some() {
            return true;
        }
        (self.starts, self.restart_at) = (self.starts + 1, None);
        self.automatic_restarts = 0;
        let flags = self.flags();
        match self.load(&flags) {
            Ok(configz) => {
                let started = Timestamp::now();
                // It ends with its pipe, even if the tests are killed.
                let process =
                    Process::start(self.root.command("cat").stdin(Stdio::piped()).stdout(Stdio::null()));
                self.show_in_proc(process.pid(), &flags);
                self.journal.push((started.as_second(), "\"Successfully registered node\"\n".to_owned()));
                let report_at = Instant::now() + START_UP;
                self.running = Some(Invocation { process, configz, started, has_reported: false, report_at });
            }
            Err(cause) => self.exit(&format!("\"command failed\" err={cause:?}")),
        }
        true
    }

    fn stop(&mut self) {
        self.restart_at = None;
        if let Some(running) = self.running.take() {
            fs::remove_dir_all(self.root.path(&format!("/proc/{}", running.process.pid()))).unwrap();
        }
    }

    fn kill(&mut self) {
        self.running.iter_mut().for_each(|running| running.process.kill());
        self.tick();
    }

    fn state(&self) -> State {
        match &self.running {
            Some(running) => State::Running { pid: running.process.pid() },
            None if self.restart_at.is_some() => State::AutoRestart,
            None => State::Dead,
        }
    }

    fn starts(&self) -> u32 {
        self.starts
    }

    fn automatic_restarts(&self) -> u32 {
        self.automatic_restarts
    }

    fn journal(&self, since: i64) -> String {
        self.journal.iter().filter(|(second, _)| *second >= since).map(|(_, line)| line.as_str()).collect()
    }
}
