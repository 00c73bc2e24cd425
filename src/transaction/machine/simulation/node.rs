//! A model of a node: systemd, a kubelet, the guard and the scripts. Times are in milliseconds.

use std::time::Duration;

use jiff::Timestamp;

use crate::record::change::{
    FileHash, HostView, Obstacle, Progress, Request, RestoreReason, Role, Terms, UnitRun, Verdict,
};
use crate::record::reading::Reading;

/// `RestartSec` of the kubelet and of the guard.
const RESTART_DELAY: u64 = 700;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum File {
    #[default]
    Old,
    New,
    /// Of a set, the first file is new and the second old.
    Mixed,
    /// Someone else's edit, which may be based on the candidate.
    Foreign,
    /// What a restore from a damaged copy would leave.
    Torn,
}

/// How a kubelet behaves when it is started with a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Behaviour {
    #[default]
    Healthy,
    /// Answers and renews its Lease for this long, then exits.
    ExitsAfter(u64),
    CutsChannel,
    WrongValues,
    NotReady,
    /// Runs and renews its Lease, but writes no status.
    Mute,
    RejectsPod,
    StartsNoPod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    SingleVerdict,
    EditIsKept,
    CopyCheck,
    RestoreAtBoot,
    RestoreOnSilence,
    VoidStopsHandover,
    SecondTurns,
    GuardIsRestarted,
    RestoreIsRetried,
    EditDoesNotBlock,
    SetIsCompleted,
    CheckpointGoesBack,
    RestartIsNoExit,
    /// The next five are removed by giving the state machine false readings.
    HeartbeatTime,
    Soak,
    ActiveValues,
    ReadBack,
    NewPod,
}

impl Safeguard {
    pub const ALL: [Self; 18] = [
        Self::SingleVerdict,
        Self::EditIsKept,
        Self::CopyCheck,
        Self::RestoreAtBoot,
        Self::RestoreOnSilence,
        Self::VoidStopsHandover,
        Self::SecondTurns,
        Self::GuardIsRestarted,
        Self::RestoreIsRetried,
        Self::EditDoesNotBlock,
        Self::SetIsCompleted,
        Self::CheckpointGoesBack,
        Self::RestartIsNoExit,
        Self::HeartbeatTime,
        Self::Soak,
        Self::ActiveValues,
        Self::ReadBack,
        Self::NewPod,
    ];
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ModelKubelet {
    pub invocation: u32,
    pub started: u64,
    pub file: File,
    pub behaviour: Behaviour,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Guard {
    #[default]
    Absent,
    Running,
    RestartsAt(u64),
    Dead,
}

#[derive(Debug, Default)]
pub struct Node {
    pub now: u64,
    pub terms: Terms,
    pub on_old: Behaviour,
    pub on_new: Behaviour,
    pub on_foreign: Behaviour,
    /// Every rename fails until this time.
    pub unwritable_until: u64,
    pub without: Option<Safeguard>,
    pub file: File,
    /// Whether the manager's checkpoint is for the new policy. A kubelet creates it if it is missing.
    checkpoint: Option<bool>,
    pub copy_whole: bool,
    pub kubelet: Option<ModelKubelet>,
    pub marks: Progress,
    /// When the last status was written, and whether it was Ready.
    pub heartbeat: (u64, bool),
    pub lease: u64,
    pub pod_rejected: bool,
    pub boots: u32,
    pub exits: u32,
    /// Starts that the guard or `recover` requested.
    pub restarts: u32,
    pub ever_replaced: bool,
    /// The first invariant that the node itself saw broken.
    pub broken: Option<&'static str>,
    guard: Guard,
    guard_enabled: bool,
    replaced: bool,
    started_at: u64,
    checked_in: u64,
    stopped_at: Option<u64>,
    kubelet_restarts_at: Option<u64>,
    invocations: u32,
    /// The last invocation that systemd started after an exit.
    automatic_start: u32,
}

pub fn at(millis: u64) -> Timestamp {
    Timestamp::from_millisecond(millis.try_into().unwrap()).unwrap()
}

impl Node {
    /// A node on which `terms` have just been staged.
    pub fn staged(terms: Terms, now: u64) -> Self {
        Self {
            now,
            marks: Progress { id: terms.operation.clone(), ..Progress::default() },
            terms,
            kubelet: Some(ModelKubelet { invocation: 1, ..ModelKubelet::default() }),
            checkpoint: Some(false),
            copy_whole: true,
            heartbeat: (now, true),
            lease: now,
            checked_in: now,
            invocations: 1,
            ..Self::default()
        }
    }

    /// A drill's candidate is the file as found.
    pub fn candidate(&self) -> File {
        if self.terms.hash(Role::Candidate) == self.terms.hash(Role::Found) { File::Old } else { File::New }
    }

    /// A change that restarts nothing has the same values in both files.
    pub fn has_values_of(&self, file: File) -> bool {
        self.kubelet.is_some_and(|it| it.file == file || !self.terms.restarts && it.file != File::Foreign)
    }

    /// Whether a kubelet that started now would exit because of the checkpoint.
    pub fn checkpoint_disagrees(&self) -> bool {
        !self.terms.checkpoints.is_empty() && self.checkpoint == Some(!self.holds_own_pod())
    }

    pub fn holds_own_pod(&self) -> bool {
        matches!(self.file, File::New | File::Mixed)
    }

    fn drop_checkpoint(&mut self) {
        if self.holds_own_pod() || self.has(Safeguard::CheckpointGoesBack) {
            self.checkpoint = None;
        }
    }

    pub fn has(&self, safeguard: Safeguard) -> bool {
        self.without != Some(safeguard)
    }

    pub fn answers(&self) -> bool {
        self.kubelet.is_some_and(|it| it.behaviour != Behaviour::CutsChannel && self.now >= it.started + 100)
    }

    /// Lets the kubelet and systemd do what is due by `now`.
    pub fn pass_time(&mut self, now: u64) {
        self.now = now;
        if self.kubelet_restarts_at.is_some_and(|due| due <= now) {
            self.restart_after_exit();
        }
        if matches!(self.guard, Guard::RestartsAt(due) if due <= now) {
            self.guard = Guard::Running;
        }
        let Some(kubelet) = self.kubelet.filter(|kubelet| now > kubelet.started) else { return };
        self.lease = now;
        match kubelet.behaviour {
            Behaviour::ExitsAfter(lifetime) if now >= kubelet.started + lifetime => {
                return self.kill_kubelet();
            }
            Behaviour::Mute => return,
            Behaviour::RejectsPod => self.pod_rejected = true,
            _ => {}
        }
        // The first kubelet writes up to its last moment, which is the worst case for its successor.
        if self.heartbeat.0 <= kubelet.started || kubelet.invocation == 1 {
            self.heartbeat = (now, kubelet.behaviour != Behaviour::NotReady);
        }
    }

    pub fn kill_kubelet(&mut self) {
        if self.kubelet.take().is_some() {
            self.kubelet_restarts_at = Some(self.now + RESTART_DELAY);
            self.exits += 1;
        }
    }

    pub fn restart_after_exit(&mut self) {
        self.start_kubelet();
        self.automatic_start = self.invocations;
    }

    /// `systemctl restart`. Within one second, the two kubelets' heartbeats could not be told apart.
    pub fn restart_by_hand(&mut self) {
        self.now += 1000;
        self.start_kubelet();
    }

    pub fn kill_guard(&mut self) {
        if self.guard == Guard::Running {
            let restarted = self.has(Safeguard::GuardIsRestarted);
            self.guard = if restarted { Guard::RestartsAt(self.now + RESTART_DELAY) } else { Guard::Dead };
        }
    }

    pub fn reboot(&mut self) {
        (self.kubelet, self.stopped_at, self.boots) = (None, None, self.boots + 1);
        self.now += 1000;
        self.guard = if self.guard_enabled { Guard::Running } else { Guard::Absent };
        if self.guard_enabled && self.has(Safeguard::RestoreAtBoot) {
            if self.marks.verdict.is_none() {
                self.give_up(RestoreReason::Boot);
            }
            let is_restoring = matches!(self.marks.verdict, Some(Verdict::Restore(_) | Verdict::Manual));
            if is_restoring && self.marks.return_since.is_none() && self.put_back() {
                self.marks.return_since = Some(at(self.now / 1000 * 1000));
                self.drop_checkpoint();
            }
            let is_half_done = self.holds_own_pod() && self.marks.trial_since.is_none();
            if self.marks.verdict.is_none() && is_half_done && self.has(Safeguard::SetIsCompleted) {
                (self.file, self.replaced, self.checkpoint) = (File::New, true, None);
            }
        }
        let unconfirmed = self.terms.guard_restores && self.marks.verdict.is_none();
        if self.holds_own_pod() && unconfirmed && self.now >= self.unwritable_until {
            self.broken = Some("the node booted with an unconfirmed file");
        }
        self.start_kubelet();
    }

    pub fn edit_by_hand(&mut self) {
        self.file = File::Foreign;
    }

    pub fn expire_check_in(&mut self) {
        self.checked_in = 0;
    }

    /// `sh recover OPERATION`.
    pub fn recover(&mut self) {
        if self.untouched() {
            return self.claim(Verdict::Void);
        }
        let replaceable = self.holds_own_pod() || self.may_replace_edit();
        if self.file != File::Old && (!replaceable || !self.copy_whole || self.now < self.unwritable_until) {
            return;
        }
        self.claim(Verdict::Manual);
        if self.marks.verdict == Some(Verdict::Confirmed) {
            return;
        }
        if self.file != File::Old || self.marks.return_since.is_none() || self.kubelet.is_none() {
            self.put_back();
            self.now += 1000; // the script also waits for the next second
            self.marks.return_since.get_or_insert(at(self.now / 1000 * 1000));
            self.kubelet = None;
            self.drop_checkpoint();
            self.start_on_request();
        }
        self.finish_guard();
    }

    pub fn request(&mut self, request: &Request) {
        if *request == Request::Look || self.marks.closed {
            return;
        }
        self.checked_in = self.now;
        match request {
            Request::Look | Request::CheckIn => {}
            Request::HandOver => {
                if self.marks.verdict == Some(Verdict::Void) && !self.has(Safeguard::VoidStopsHandover) {
                    (self.marks.verdict, self.marks.guard_done) = (None, false);
                }
                if matches!(self.marks.verdict, None | Some(Verdict::Restore(_))) && !self.marks.guard_done {
                    (self.guard, self.guard_enabled) = (Guard::Running, true);
                }
            }
            Request::Void | Request::Restore(_) if self.untouched() => self.claim(Verdict::Void),
            Request::Void => {}
            Request::Restore(reason) => self.claim(Verdict::Restore(*reason)),
            Request::Confirm { invocation } => {
                if self.marks.started
                    && self.file == self.candidate()
                    && self.invocation().as_ref() == Some(invocation)
                {
                    self.claim(Verdict::Confirmed);
                }
            }
            Request::Keep => {
                let marks = &self.marks;
                if marks.trial_invocation.is_some() || marks.exited_after.is_some() || marks.guard_done {
                    self.claim(Verdict::Kept);
                }
            }
            Request::StopForDrill => {
                let marks = &self.marks;
                if marks.verdict.is_none()
                    && marks.trial_invocation.is_some()
                    && !marks.drill_stopped
                    && self.guard == Guard::Running
                {
                    (self.marks.drill_stopped, self.kubelet, self.kubelet_restarts_at) = (true, None, None);
                }
            }
        }
    }

    pub fn close(&mut self) {
        if self.marks.verdict.is_some() {
            (self.marks.closed, self.guard, self.guard_enabled) = (true, Guard::Absent, false);
        }
    }

    pub fn view(&self) -> HostView {
        let age = |since: u64| Duration::from_millis(self.now - since);
        let file = match self.file {
            File::Old => self.terms.hash(Role::Found),
            File::New => self.terms.hash(Role::Candidate),
            File::Mixed => FileHash::of_set(vec![
                self.terms.files[0].candidate.clone(),
                self.terms.files[1].found.clone(),
            ]),
            File::Foreign | File::Torn => FileHash::of(None),
        };
        HostView {
            now: at(self.now),
            file: Reading::Seen(file),
            kubelet: self.kubelet.map(|it| UnitRun {
                id: it.invocation.to_string(),
                age: age(it.started),
                is_on_request: it.invocation != self.automatic_start,
            }),
            operation: Some(Progress {
                checked_in: self.checked_in / 1000,
                quiet_for: (self.boots == 0).then(|| age(self.checked_in)),
                guard_running: matches!(self.guard, Guard::Running | Guard::RestartsAt(_)),
                ..self.marks.clone()
            }),
        }
    }

    /// The guard's next step, if it has one to take. It can be killed between any two.
    pub fn guard_step(&mut self) -> bool {
        if self.guard != Guard::Running {
            return false;
        }
        match self.marks.verdict {
            None if self.boots > 0 => self.finish_guard(),
            None if !self.replaced => self.replace_file(),
            None if !self.terms.restarts
                && self.marks.trial_invocation.is_none()
                && self.kubelet.is_some() =>
            {
                self.marks.trial_invocation = self.invocation();
            }
            None if !self.terms.restarts => return self.watch_trial(),
            None if self.marks.trial_since.is_none() => {
                return self.stop_kubelet(|marks| &mut marks.trial_since);
            }
            None if self.marks.trial_invocation.is_none() => {
                self.start_on_request();
                self.marks.trial_invocation = self.invocation();
            }
            None => return self.watch_trial(),
            Some(Verdict::Restore(_)) if self.marks.return_since.is_none() => {
                if self.put_back() {
                    return self.stop_kubelet(|marks| &mut marks.return_since);
                }
                if self.marks.drill_stopped
                    || self.marks.trial_invocation.is_none() && self.marks.exited_after.is_none()
                {
                    self.start_on_request();
                }
                if self.marks.obstacle == Some(Obstacle::Unwritable) && self.has(Safeguard::RestoreIsRetried)
                {
                    return false;
                }
                self.give_up_restoring();
            }
            Some(Verdict::Restore(_)) => {
                self.start_on_request();
                self.marks.return_invocation = self.invocation();
                self.finish_guard();
            }
            Some(_) => self.finish_guard(),
        }
        true
    }

    fn may_replace_edit(&self) -> bool {
        self.marks.return_since.is_none()
            && self.marks.verdict != Some(Verdict::Confirmed)
            && self.has(Safeguard::EditDoesNotBlock)
    }

    fn give_up_restoring(&mut self) {
        if self.copy_whole {
            self.broken = Some("the guard ended while there was something left to try");
        }
        self.finish_guard();
    }

    fn replace_file(&mut self) {
        let obstacle = match self.file {
            file if file == self.candidate() && self.marks.started => return self.replaced = true,
            File::Old
                if self.copy_whole && self.now < self.unwritable_until && self.candidate() == File::New =>
            {
                Obstacle::Unwritable
            }
            File::Old if self.copy_whole => {
                (self.marks.started, self.started_at) = (true, self.now);
                let next = if self.terms.files.len() == 1 { self.candidate() } else { File::Mixed };
                return (self.file, self.ever_replaced) = (next, next != File::Old);
            }
            File::Mixed => return self.file = File::New,
            File::Old => Obstacle::DamagedCopy,
            _ if self.marks.started => return self.give_up_or_finish(RestoreReason::CheckFailed),
            _ => Obstacle::ForeignEdit,
        };
        self.marks.obstacle = Some(obstacle);
        self.claim(Verdict::Void);
    }

    fn watch_trial(&mut self) -> bool {
        let timings = self.terms.timings;
        let over = |limit: Duration, since: u64, now: u64| now / 1000 - since / 1000 > limit.as_secs();
        let is_another =
            self.marks.trial_invocation.as_ref().is_some_and(|it| *it != self.invocations.to_string());
        let was_restarted = is_another && self.invocations != self.automatic_start;
        self.marks.was_restarted |= was_restarted;
        let is_excused = was_restarted && !self.marks.drill_stopped && self.has(Safeguard::RestartIsNoExit);
        if self.kubelet.is_none() || is_another && !is_excused {
            self.marks.exited_after = Some(Duration::from_millis(self.now - self.started_at));
            self.give_up_or_finish(RestoreReason::Exited);
        } else if !self.has(Safeguard::RestoreOnSilence) {
            return false;
        } else if over(timings.confirm_timeout, self.checked_in, self.now) {
            self.give_up_or_finish(RestoreReason::Silence);
        } else if over(timings.guard_lifetime(), self.started_at, self.now) {
            self.give_up_or_finish(RestoreReason::Deadline);
        } else {
            return false;
        }
        true
    }

    /// Stops the kubelet; on a later step, in the next second, sets the mark.
    fn stop_kubelet(&mut self, mark: fn(&mut Progress) -> &mut Option<Timestamp>) -> bool {
        if self.kubelet.take().is_some()
            || self.kubelet_restarts_at.take().is_some()
            || self.stopped_at.is_none()
        {
            self.stopped_at = Some(self.now);
            self.drop_checkpoint();
            return true;
        }
        if self.stopped_at.is_some_and(|then| then / 1000 == self.now / 1000)
            && self.has(Safeguard::SecondTurns)
        {
            return false;
        }
        (*mark(&mut self.marks), self.stopped_at) = (Some(at(self.now / 1000 * 1000)), None);
        true
    }

    fn start_on_request(&mut self) {
        if self.kubelet.is_none() {
            self.restarts += 1;
            self.start_kubelet();
        }
    }

    fn start_kubelet(&mut self) {
        self.checkpoint = self.checkpoint.or(Some(self.holds_own_pod()));
        let behaviour = match self.file {
            File::Old | File::New | File::Mixed if self.checkpoint_disagrees() => Behaviour::ExitsAfter(0),
            File::Mixed => Behaviour::WrongValues,
            File::New if self.terms.restarts => self.on_new,
            File::Foreign => self.on_foreign,
            _ => self.on_old,
        };
        (self.invocations, self.kubelet_restarts_at) = (self.invocations + 1, None);
        self.kubelet = Some(ModelKubelet {
            invocation: self.invocations,
            started: self.now,
            file: self.file,
            behaviour,
        });
    }

    fn invocation(&self) -> Option<String> {
        self.kubelet.map(|kubelet| kubelet.invocation.to_string())
    }

    fn untouched(&self) -> bool {
        !self.marks.started || !self.replaced && self.file == File::Old
    }

    fn give_up(&mut self, reason: RestoreReason) {
        if self.untouched() {
            self.claim(Verdict::Void);
        } else if self.terms.guard_restores {
            self.claim(Verdict::Restore(reason));
        }
    }

    fn give_up_or_finish(&mut self, reason: RestoreReason) {
        self.give_up(reason);
        if self.marks.verdict.is_none() {
            self.finish_guard();
        }
    }

    fn claim(&mut self, verdict: Verdict) {
        if self.marks.verdict.is_none() || !self.has(Safeguard::SingleVerdict) {
            let earlier = self.marks.verdict.replace(verdict);
            if earlier
                .is_some_and(|earlier| (earlier == Verdict::Confirmed) != (verdict == Verdict::Confirmed))
            {
                self.broken = Some("both a confirmation and a restore became the verdict");
            }
        }
    }

    fn put_back(&mut self) -> bool {
        let obstacle = match self.file {
            File::Old => None,
            File::Foreign if !self.may_replace_edit() => Some(Obstacle::ForeignEdit),
            _ if !self.copy_whole && self.has(Safeguard::CopyCheck) => Some(Obstacle::DamagedCopy),
            _ if self.now < self.unwritable_until => Some(Obstacle::Unwritable),
            File::Foreign if !self.has(Safeguard::EditIsKept) => {
                self.broken = Some("a restore lost someone else's edit");
                None
            }
            _ => {
                self.file = if self.copy_whole { File::Old } else { File::Torn };
                None
            }
        };
        self.marks.obstacle = obstacle.or(self.marks.obstacle);
        self.marks.put_back |= obstacle.is_none();
        obstacle.is_none()
    }

    fn finish_guard(&mut self) {
        (self.marks.guard_done, self.guard, self.guard_enabled) = (true, Guard::Absent, false);
    }
}
