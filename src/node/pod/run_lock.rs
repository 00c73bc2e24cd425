//! Tells a run that was killed from one that lives, on the machine where it ran.
//!
//! A run that makes Pods holds a lock on a file. The system frees the lock however the run ends,
//! and only a run that left no Pod removes the file.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::OnceLock;

pub struct RunLock {
    id: String,
    file: OnceLock<Option<File>>,
}

impl RunLock {
    pub fn new() -> Self {
        let id = format!("{}-{:04x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..));
        Self { id, file: OnceLock::new() }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where no file can be made, this run's Pods are left alone until their deadline.
    pub fn hold(&self) {
        self.file.get_or_init(|| {
            let file = File::create_new(path(&self.id)).ok()?;
            if file.try_lock().is_err() {
                self.release();
            }
            Some(file)
        });
    }

    pub fn release(&self) {
        forget(&self.id);
    }
}

/// Whether a run still lives; `None` if it did not run on this machine.
pub fn is_alive(run: &str) -> Option<bool> {
    let file = File::open(path(run)).ok()?;
    match file.try_lock_shared() {
        Ok(()) => Some(false),
        Err(TryLockError::WouldBlock) => Some(true),
        Err(TryLockError::Error(_)) => None,
    }
}

pub fn forget(run: &str) {
    let _ = std::fs::remove_file(path(run));
}

fn path(run: &str) -> PathBuf {
    std::env::temp_dir().join(format!("kubeletcfg-{run}.lock"))
}
