//! A node on which every change works at once. It answers as the scripts would, and runs none.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{ExitStatus, Output};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::reading::{Sections, config_of, framed, reading};
use super::usage;
use crate::server::{Kubelet, Script, sha256};

const PREFLIGHT_PASSED: &str = r#""command failed" err="cannot exit on lock file contention""#;

pub struct Node {
    recorded: Arc<Value>,
    is_full_size: bool,
    path: String,
    file: String,
    /// The running kubelet's, in seconds. The node booted at the Unix epoch.
    started: f64,
    stored_files: BTreeSet<String>,
    operation: Option<Operation>,
}

struct Operation {
    id: String,
    journal: String,
    candidate: String,
    marks: BTreeMap<&'static str, String>,
}

impl Kubelet for Mutex<Node> {
    fn address(&self) -> &str {
        "192.0.2.1"
    }

    fn answering_invocation(&self) -> Option<u32> {
        Some(1)
    }

    fn serve(&self, path: &str) -> Option<Value> {
        let node = self.lock().unwrap();
        Some(match path {
            "configz" => node.configz(),
            "metrics/slis" => format!("process_start_time_seconds {}\n", node.started).into(),
            "stats/summary" => usage::summary(node.is_full_size),
            "metrics" => usage::metrics(node.is_full_size).into(),
            _ => panic!("a simulated kubelet does not serve /{path}"),
        })
    }

    fn run(&self, script: &Script) -> Option<Output> {
        let stdout = framed(&script.mark, &self.lock().unwrap().run(script)).into();
        Some(Output { status: ExitStatus::default(), stdout, stderr: Vec::new() })
    }
}

impl Node {
    pub fn new(recorded: &Arc<Value>, is_full_size: bool) -> Self {
        let (path, file) = config_of(&recorded["host"]["seen"]);
        Self {
            recorded: recorded.clone(),
            is_full_size,
            path: path.into(),
            file: file.into(),
            started: 1.0,
            stored_files: BTreeSet::new(),
            operation: None,
        }
    }

    /// Of the file, only `maxPods` has an effect.
    fn configz(&self) -> Value {
        let mut configz = self.recorded["active"]["seen"].clone();
        let max_pods = self.file.lines().find_map(|line| line.strip_prefix("maxPods: ")).unwrap();
        configz["maxPods"] = max_pods.parse::<u64>().unwrap().into();
        json!({"kubeletconfig": configz})
    }

    fn run(&mut self, script: &Script) -> Sections {
        let input = |name: &str| script.input(name).unwrap();
        let has = |name: &str| script.input(name).is_some();
        match &mut self.operation {
            _ if has("modes") => {
                input("modes").lines().skip(1).map(|path| ("mode", format!("600 0 {path}"))).collect()
            }
            _ if !script.on_host => reading(&self.path, &self.file),
            _ if has("command") => {
                vec![
                    ("status", "1".into()),
                    ("scratch", "/run/x".into()),
                    ("output", PREFLIGHT_PASSED.into()),
                ]
            }
            operation if has("terms") => {
                let (id, journal, candidate) =
                    (input("id").trim().into(), input("journal.json"), input("candidate-1"));
                *operation = Some(Operation { id, journal, candidate, marks: BTreeMap::new() });
                self.stored_files.extend([input("found-1"), input("candidate-1")]);
                Vec::new()
            }
            Some(operation) if has("journal.json") => {
                operation.journal = input("journal.json");
                operation.marks.insert("closed", "yes".into());
                Vec::new()
            }
            _ if has("request") => {
                self.carry_out(&input("request"));
                vec![("view", self.view())]
            }
            Some(Operation { id, journal, marks, .. }) => {
                let closed = marks.get("closed").map(|yes| ("closed", yes.clone()));
                let files = self.stored_files.iter().map(|file| ("file", file.clone()));
                [("current", id.clone()), ("journal", journal.clone())]
                    .into_iter()
                    .chain(closed)
                    .chain(files)
                    .collect()
            }
            None => Vec::new(),
        }
    }

    fn carry_out(&mut self, request: &str) {
        let Some(Operation { candidate, marks, .. }) = &mut self.operation else { return };
        if request.starts_with("hand-over") {
            (self.file, self.started) = (candidate.clone(), now());
            marks.extend([("started", "1".into()), ("trial-invocation", self.started.to_string())]);
        } else if request.starts_with("confirm") {
            marks.insert("verdict", "confirmed".into());
        }
    }

    fn view(&self) -> String {
        let (file, started, now) = (sha256(self.file.as_bytes()), self.started, now());
        let ticks = (started * 100.0).ceil() as u64;
        let mut view =
            format!("file {file}\ninvocation {started}\nstart-ticks {ticks}\nnow {now}\nuptime {now}\n");
        if let Some(Operation { id, marks, .. }) = &self.operation {
            view += &format!("operation {id}\nguard running\n");
            view.extend(marks.iter().map(|(name, value)| format!("mark:{name} {value}\n")));
        }
        view
    }
}

fn now() -> f64 {
    Timestamp::now().as_duration().as_secs_f64()
}
