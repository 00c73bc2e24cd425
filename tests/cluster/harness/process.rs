//! Child processes: their arguments, and following one while it runs.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{JoinHandle, sleep, spawn};
use std::time::{Duration, Instant};

use super::{PATIENCE, Run};

/// Arguments: a string, split at spaces, or an array, for words that hold spaces.
pub trait Words {
    fn words(self) -> Vec<String>;
}

impl Words for &str {
    fn words(self) -> Vec<String> {
        self.split_whitespace().map(str::to_owned).collect()
    }
}

impl Words for String {
    fn words(self) -> Vec<String> {
        self.as_str().words()
    }
}

impl<const N: usize> Words for [&str; N] {
    fn words(self) -> Vec<String> {
        self.map(str::to_owned).into()
    }
}

/// The plugin at work. It is killed if the test ends first.
pub struct Running {
    child: Child,
    stdout: Collected,
    stderr: Collected,
    /// How much of stderr [`Running::until`] has gone past.
    followed: usize,
}

struct Collected {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = Collected::from(child.stdout.take().unwrap());
        let stderr = Collected::from(child.stderr.take().unwrap());
        Self { child, stdout, stderr, followed: 0 }
    }

    /// Follows stderr until `text` appears, after the last match.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> &mut Self {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let over = self.stderr.reader.is_finished() || Instant::now() > deadline;
            let stderr = self.stderr.text();
            if let Some(start) = stderr.get(self.followed..).and_then(|rest| rest.find(text)) {
                self.followed += start + text.len();
                return self;
            }
            assert!(!over, "never printed {text:?}:\n{}--- stderr\n{stderr}", self.stdout.text());
            sleep(Duration::from_millis(10));
        }
    }

    /// `INT`, `TERM`, `KILL`, `STOP` or `CONT`.
    pub fn signal(&mut self, name: &str) -> &mut Self {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        self
    }

    /// The code of a killed process is -1.
    #[track_caller]
    pub fn wait(&mut self) -> Run {
        let deadline = Instant::now() + 3 * PATIENCE;
        while !(self.stdout.reader.is_finished() && self.stderr.reader.is_finished()) {
            assert!(Instant::now() < deadline, "never ended:\n{}", self.stderr.text());
            sleep(Duration::from_millis(10));
        }
        let code = self.child.wait().unwrap().code().unwrap_or(-1);
        Run { code, stdout: self.stdout.text(), stderr: self.stderr.text() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Collected {
    fn from(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let reader = spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// Runs a command to its end with this standard input.
pub(super) fn feed(mut command: Command, input: &[u8]) -> Run {
    command.stdin(Stdio::piped());
    let mut running = Running::start(command);
    // A command that fails without reading says why in its result.
    let _ = running.child.stdin.take().unwrap().write_all(input);
    running.wait()
}

#[track_caller]
pub(super) fn stdout_of(run: Run) -> String {
    assert_eq!(run.code, 0, "{run}");
    run.stdout
}
