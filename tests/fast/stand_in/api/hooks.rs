//! Where a test steps in between the plugin and the API server, at any time.

use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use crate::inspect::server::{Request, Response};
use crate::stand_in::Latch;
use crate::stand_in::node::Exec;

pub enum Answer {
    Pass,
    /// Nothing is carried out. An exec whose stream is open already gets the body as its status.
    Instead(Response),
    /// The connection is cut, and nothing is carried out.
    Cut,
    /// The request is carried out, and then the connection is cut.
    LoseReply,
}

type Hook<T> = Mutex<Option<Arc<dyn Fn(&T) -> Answer + Send + Sync>>>;

/// A hook replaces the last of its kind. It runs on its connection's thread, and may block.
#[derive(Default)]
pub struct Hooks {
    request: Hook<Request>,
    exec: Hook<Exec>,
    frozen: Mutex<Option<Latch>>,
    /// Each with its time, for the account of a failed test.
    writes: Mutex<Vec<String>>,
}

impl Hooks {
    /// Sees every request. An exec's inputs have not been sent yet, but it can still get a 403.
    pub fn intercept(&self, hook: impl Fn(&Request) -> Answer + Send + Sync + 'static) {
        *self.request.lock().unwrap() = Some(Arc::new(hook));
    }

    /// Answers the requests of this method whose path contains `path`, and passes the rest.
    pub fn answer(&self, method: &'static str, path: &'static str, response: fn() -> Response) {
        self.intercept(move |request| match request.method == method && request.path.contains(path) {
            true => Answer::Instead(response()),
            false => Answer::Pass,
        });
    }

    /// Sees every exec with its inputs, whether or not its kubelet and its Pod run.
    pub fn intercept_exec(&self, hook: impl Fn(&Exec) -> Answer + Send + Sync + 'static) {
        *self.exec.lock().unwrap() = Some(Arc::new(hook));
    }

    /// Accepts connections and answers nothing, until the latch is released. The nodes go on.
    pub fn freeze(&self) -> Latch {
        self.frozen.lock().unwrap().insert(Latch::default()).clone()
    }

    /// Removes both hooks, and ends a freeze.
    pub fn remove_all(&self) {
        *self.request.lock().unwrap() = None;
        *self.exec.lock().unwrap() = None;
        if let Some(latch) = self.frozen.lock().unwrap().take() {
            latch.release();
        }
    }

    /// The last requests that asked to change something.
    pub fn last_writes(&self) -> String {
        let writes = self.writes.lock().unwrap();
        writes[writes.len().saturating_sub(30)..].join("\n")
    }

    pub(super) fn on_request(&self, request: &Request) -> Answer {
        if request.method != "GET" && !request.path.ends_with("reviews") {
            self.writes.lock().unwrap().push(format!("{:.3} {}", Timestamp::now(), request.line()));
        }
        self.ask(&self.request, request)
    }

    pub(super) fn on_exec(&self, exec: &Exec) -> Answer {
        self.ask(&self.exec, exec)
    }

    pub(super) fn wait_while_frozen(&self) {
        let frozen = self.frozen.lock().unwrap().clone();
        frozen.iter().for_each(Latch::hold);
    }

    fn ask<T>(&self, hook: &Hook<T>, subject: &T) -> Answer {
        self.wait_while_frozen();
        let hook = hook.lock().unwrap().clone();
        hook.map_or(Answer::Pass, |hook| hook(subject))
    }
}
