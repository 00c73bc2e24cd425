//! A node in a scratch directory, on which the real scripts run under this machine's shells.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

use super::{Call, Layout, Refusal, Staging};
use crate::node::protocol::Reply;
use crate::record::change::{FileHash, FileStep, HostView, Journal, Request, Role, Terms, sample};
use crate::record::node::Content;

pub const OLD: &[u8] = b"maxPods: 110\n";
pub const NEW: &[u8] = b"maxPods: 50\n";
pub const MODE: u32 = 0o640;

const FAKES: &str = include_str!("scratch.sh");

pub struct Scratch {
    home: TempDir,
    shell: &'static [&'static str],
    state: String,
    units: String,
    pub terms: Terms,
}

impl Scratch {
    /// A node whose kubelet runs on [`OLD`], with terms that change it to [`NEW`].
    pub fn new(shell: &'static [&'static str]) -> Self {
        let home = TempDir::new().unwrap();
        let inside = |name: &str| home.path().join("root").join(name).to_str().unwrap().to_owned();
        let mut terms = sample::change("op", OLD, NEW).terms;
        terms.files[0].path = inside("etc/config.yaml");
        let scratch = Self { shell, state: inside("state"), units: inside("units"), terms, home };
        for dir in ["etc", "units", "in", "reply"] {
            fs::create_dir_all(scratch.path(dir)).unwrap();
        }
        scratch.write("etc/config.yaml", OLD);
        fs::set_permissions(&scratch.terms.files[0].path, fs::Permissions::from_mode(MODE)).unwrap();
        scratch.write("clock", "1000\n");
        scratch.write("kubelet", format!("1 {}\n", std::process::id()));
        scratch
    }

    /// The same, with a second file and a checkpoint. A kubelet writes its file into a checkpoint that is missing, and
    /// exits if the checkpoint holds a different file.
    pub fn with_set(shell: &'static [&'static str]) -> Self {
        let mut scratch = Self::new(shell);
        let inside = |name: &str| scratch.path(name).to_str().unwrap().to_owned();
        let second = FileStep { path: inside("etc/flags"), ..scratch.terms.files[0].clone() };
        scratch.terms.checkpoints = vec![inside("etc/checkpoint")];
        scratch.terms.files.push(second);
        scratch.write("etc/flags", OLD);
        scratch.write("etc/checkpoint", OLD);
        scratch.write("has-manager", "");
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("root").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn file(&self) -> Option<Vec<u8>> {
        fs::read(&self.terms.files[0].path).ok()
    }

    pub fn files(&self) -> Vec<Option<Vec<u8>>> {
        self.terms.files.iter().map(|file| fs::read(&file.path).ok()).collect()
    }

    pub fn kubelet_runs(&self) -> bool {
        !self.text("kubelet").ends_with(" 0\n")
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout { state: &self.state, units: &self.units }
    }

    pub fn stage(&self) -> Option<Result<(), Refusal>> {
        let file = |hash: &FileHash| [OLD, NEW].into_iter().find(|bytes| FileHash::of(Some(bytes)) == *hash);
        let (terms, journal) = (&self.terms, &self.journal());
        let files = |role| {
            let content = |step: &FileStep| file(step.hash(role)).map_or(Content::Absent, Content::of);
            Vec::from_iter(terms.files.iter().map(|step| (step.path.clone(), content(step))))
        };
        let (found, candidate) = (&files(Role::Found), &files(Role::Candidate));
        let (previous, is_inherited, restore_point) = (None, false, found);
        self.call(&self.layout().stage(Staging {
            terms,
            journal,
            previous,
            is_inherited,
            found,
            restore_point,
            candidate,
        }))
    }

    pub fn request(&self, request: &Request) -> Option<HostView> {
        self.call(&self.layout().request((&self.terms).into(), request))
    }

    pub fn close(&self) -> Option<()> {
        self.call(&self.layout().close(&self.terms.operation, &self.journal(), false, None))
    }

    /// Runs the guard, if systemd has started it, until it ends or would wait.
    pub fn run_guard(&self) {
        if !self.text("guard").is_empty() {
            self.run_installed(&self.operation("guard"), &["watch", &self.terms.operation]);
            if self.operation("marks/guard-done").is_symlink() {
                self.write("guard", "");
            }
        }
    }

    pub fn recover(&self, args: &[&str]) -> Output {
        self.run_installed(&self.path("state/recover"), args)
    }

    pub fn guard_is_enabled(&self) -> bool {
        self.path("units/multi-user.target.wants").join(self.terms.guard_unit()).exists()
    }

    /// Returns the files that the kubelet starts on.
    pub fn reboot(&self) -> Vec<Option<Vec<u8>>> {
        self.kill_kubelet();
        if self.operation("boot").exists() {
            fs::write(self.operation("boot"), "an-earlier-boot\n").unwrap();
        }
        self.write("guard", if self.guard_is_enabled() { "running" } else { "" });
        if self.guard_is_enabled() {
            self.run_installed(&self.operation("guard"), &["boot", &self.terms.operation]);
        }
        self.run("launch", &[]);
        self.files()
    }

    pub fn kill_kubelet(&self) {
        self.write("kubelet", format!("{} 0\n", self.starts()));
    }

    /// Simulates a requested restart, or an automatic one by systemd after an exit.
    pub fn restart_kubelet(&self, is_automatic: bool) {
        self.write("kubelet", format!("{} {}\n", self.starts() + 1, std::process::id()));
        if is_automatic {
            self.write("automatic", self.starts().to_string());
        }
    }

    /// The number of kubelet starts, including the first.
    pub fn starts(&self) -> u32 {
        self.text("kubelet").split(' ').next().unwrap().parse().unwrap()
    }

    pub fn expire_check_in(&self) {
        fs::write(self.operation("check-in"), "-1000\n").unwrap();
    }

    pub fn damage_restore_point(&self) {
        self.write(&format!("state/files/{}", self.terms.files[0].restore_point), "maxPo");
        let _ = fs::remove_file(self.path("etc/.kubeletcfg-op-restore-1"));
    }

    /// Runs `action`, but kills it before its step number `step`. Returns whether it got that far.
    pub fn kill_at(&self, step: usize, action: impl FnOnce()) -> bool {
        self.write("fuse", format!("{step}\n"));
        action();
        let killed = self.text("fuse").starts_with('-');
        fs::remove_file(self.path("fuse")).unwrap();
        killed
    }

    pub fn adopt_state(&self, dir: &Path) {
        copy_tree(dir, &self.path("state"));
        let operation = format!("state/operations/{}", self.text("state/current").trim());
        let marks = self.path(&format!("{operation}/marks"));
        fs::create_dir(&marks).unwrap();
        for (name, value) in
            self.text(&format!("{operation}/marks.txt")).lines().filter_map(|it| it.split_once(' '))
        {
            std::os::unix::fs::symlink(value, marks.join(name)).unwrap();
        }
    }

    pub fn save(&self, name: &str) {
        copy_tree(&self.path(""), &self.home.path().join(name));
    }

    pub fn go_back_to(&self, name: &str) {
        copy_tree(&self.home.path().join(name), &self.path(""));
    }

    /// `None` if the script failed or was killed.
    pub fn call<T>(&self, call: &Call<T>) -> Option<T> {
        for (name, bytes) in &call.inputs {
            self.write(&format!("in/{name}"), bytes);
        }
        let output = self.run(&call.script, &[]);
        let mut sections = Vec::new();
        for entry in self.path("reply").read_dir().unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            sections.push((name.split('.').next().unwrap().to_owned(), fs::read(entry.path()).unwrap()));
            fs::remove_file(entry.path()).unwrap();
        }
        call.answer(&Reply { status: output.status.code()?, log: String::new(), sections }).ok()
    }

    fn journal(&self) -> Journal {
        let mut journal = Journal::default();
        for file in [OLD, NEW] {
            journal.push(sample::found(file));
        }
        journal
    }

    fn operation(&self, name: &str) -> PathBuf {
        self.path(&format!("state/operations/{}/{name}", self.terms.operation))
    }

    fn run_installed(&self, script: &Path, args: &[&str]) -> Output {
        self.run(". \"$0\"", &[&[script.to_str().unwrap()], args].concat())
    }

    fn run(&self, script: &str, args: &[&str]) -> Output {
        let mut command = Command::new(self.shell[0]);
        command.args(&self.shell[1..]).arg("-c").arg(format!("{FAKES}{script}")).args(args);
        command.env_clear().env("PATH", "/usr/bin:/bin").stdin(Stdio::null());
        command.env("ROOT", self.home.path().join("root")).env("LIVE_PID", std::process::id().to_string());
        command.output().unwrap_or_else(|cause| panic!("this test needs {}: {cause}", self.shell[0]))
    }
}

fn copy_tree(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    fs::create_dir(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (kind, destination) = (entry.file_type().unwrap(), to.join(entry.file_name()));
        if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path()).unwrap(), destination).unwrap();
        } else if kind.is_dir() {
            copy_tree(&entry.path(), &destination);
        } else {
            fs::copy(entry.path(), destination).unwrap();
        }
    }
}
