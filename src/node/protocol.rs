//! How a script and its inputs reach a shell, and how its reply comes back. No I/O.
//!
//! An interrupted exec can still report success, so a reply is valid only if it ends with
//! the request's marker and matches its checksum.

use super::error::ExecError;
use crate::record::digest::sha256;

const PRELUDE: &str = include_str!("scripts/prelude.sh");
const SCRIPT: &str = ".script";
const LOG: &str = ".log";

/// A POSIX shell script. It reads its inputs from `$IN/NAME` and replies with `emit NAME`, which
/// takes stdin, or `emit NAME TEXT`. What it prints is the reply's log. Names that begin with an
/// underscore are reserved for the prelude.
#[derive(Clone, Copy, Debug)]
pub struct Script<'a> {
    pub text: &'a str,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The script uses the image's programs. The host's root is at `/proc/1/root`.
    Pod,
    /// The script runs under the host's `sh`, in the namespaces of the host's PID 1.
    Host,
}

impl<'a> Script<'a> {
    pub const fn in_pod(text: &'a str) -> Self {
        Self { text, place: Place::Pod }
    }

    pub const fn on_host(text: &'a str) -> Self {
        Self { text, place: Place::Host }
    }
}

/// A file name that the plugin chose, and the file's content.
pub type Input<'a> = (&'a str, &'a [u8]);

/// One run of a script.
pub struct Request {
    place: Place,
    mark: String,
    parts: Vec<(String, usize)>,
    stdin: Vec<u8>,
}

impl Request {
    pub fn new(script: Script<'_>, inputs: &[Input<'_>]) -> Self {
        let parts = || [(SCRIPT, script.text.as_bytes())].into_iter().chain(inputs.iter().copied());
        Self {
            place: script.place,
            mark: format!("{:032x}", fastrand::u128(..)),
            parts: parts().map(|(name, bytes)| (name.to_owned(), bytes.len())).collect(),
            stdin: parts().flat_map(|(_, bytes)| bytes).copied().collect(),
        }
    }

    /// The command to run in a debug Pod.
    pub fn command(&self) -> Vec<String> {
        let (shell, scratch): (&[&str], _) = match self.place {
            Place::Pod => (&["sh"], "/dev/shm"),
            Place::Host => (&["nsenter", "-t", "1", "-m", "-u", "-i", "-n", "--", "/bin/sh"], "/run"),
        };
        shell.iter().map(|&word| word.to_owned()).chain(self.shell_args(scratch)).collect()
    }

    /// The arguments for any `sh`. The script keeps its files in a new directory under `scratch`.
    pub fn shell_args(&self, scratch: &str) -> Vec<String> {
        // The command is sent in a URL, which has a length limit.
        let code = PRELUDE.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let prelude = code.collect::<Vec<_>>().join("\n");
        let mut args = ["-c", &prelude, "kubeletcfg", scratch, &self.mark].map(str::to_owned).to_vec();
        args.extend([self.stdin.len().to_string(), sha256(&self.stdin)]);
        args.extend(self.parts.iter().flat_map(|(name, length)| [name.clone(), length.to_string()]));
        args
    }

    /// The same request for a scratch root.
    #[cfg(test)]
    #[cfg(target_os = "linux")]
    pub fn with_script_text(&self, old: &str, new: &str) -> Self {
        let mut request =
            Self { mark: self.mark.clone(), parts: self.parts.clone(), stdin: self.stdin.clone(), ..*self };
        let at = self
            .stdin
            .windows(old.len())
            .position(|window| window == old.as_bytes())
            .expect("it would run on this machine");
        request.stdin.splice(at..at + old.len(), new.bytes());
        request.parts[0].1 += new.len() - old.len();
        request
    }

    pub fn stdin(&self) -> &[u8] {
        &self.stdin
    }

    /// Parses the reply. Returns `None` until `stdout` holds all of it.
    pub fn reply(&self, stdout: &[u8]) -> Option<Result<Reply, ExecError>> {
        let lines = stdout.strip_suffix(b"\n")?;
        let (body, last_line) = lines.split_at(lines.iter().rposition(|&byte| byte == b'\n')?);
        let last_line = str::from_utf8(last_line).ok()?.trim_start().strip_prefix(&self.mark)?;
        if let Some(reason) = last_line.strip_prefix(" refused ") {
            return Some(Err(ExecError::Runtime(format!("the script did not run: {reason}"))));
        }
        let (status, checksum) = last_line.strip_prefix(" end ")?.split_once(' ')?;
        Some(match status.parse() {
            Ok(status) if checksum == sha256(body) => Ok(self.sections(status, body)),
            Ok(_) => Err(ExecError::StreamInterrupted("the reply does not match its checksum".to_owned())),
            Err(_) => Err(ExecError::Runtime("the script could not write its whole reply".to_owned())),
        })
    }

    fn sections(&self, status: i32, mut body: &[u8]) -> Reply {
        let opening = format!("\n{} section ", self.mark);
        let mut reply = Reply { status, log: String::new(), sections: Vec::new() };
        while let Some(rest) = body.strip_prefix(opening.as_bytes()) {
            let end = rest.windows(opening.len()).position(|window| window == opening.as_bytes());
            let (section, rest) = rest.split_at(end.unwrap_or(rest.len()));
            let mut halves = section.splitn(2, |&byte| byte == b'\n');
            let name = String::from_utf8_lossy(halves.next().unwrap_or_default());
            let content = halves.next().unwrap_or_default();
            if name == LOG {
                reply.log = String::from_utf8_lossy(content).trim().to_owned();
            } else {
                reply.sections.push((name.into_owned(), content.to_vec()));
            }
            body = rest;
        }
        reply
    }
}

/// The complete reply of a script that has finished.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub status: i32,
    /// What the script printed on stdout and stderr.
    pub log: String,
    /// The sections in the order in which they were emitted. A name may repeat.
    pub sections: Vec<(String, Vec<u8>)>,
}

impl Reply {
    /// The first section of this name.
    pub fn section(&self, name: &str) -> Option<&[u8]> {
        self.sections.iter().find(|(candidate, _)| candidate == name).map(|(_, content)| content.as_slice())
    }

    /// The first section of this name as text, without trailing newlines.
    pub fn text(&self, name: &str) -> Option<String> {
        self.section(name).map(|content| String::from_utf8_lossy(content).trim_end_matches('\n').to_owned())
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
#[path = "protocol_tests.rs"]
mod tests;
