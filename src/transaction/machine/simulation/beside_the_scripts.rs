//! Checks that the model of a node behaves like the real scripts.

use super::node::{File, Node};
use crate::node::guard::scratch::{NEW, OLD, Scratch};
use crate::record::change::{Progress, Request, RestoreReason};
use crate::sweep::stride;

macro_rules! events {
    ($($name:ident)*) => {
        #[derive(Clone, Copy, Debug)]
        enum NodeEvent { $($name),* }
        const FAULTS: &[NodeEvent] = &[$($name),*];
    };
}
events! { HandOver Void Confirm Keep Restore GuardRuns KubeletExits CleanRestart AutomaticRestart
Silence Reboot Edit DamageCopy Recover Close }
use NodeEvent::*;

fn apply_to_both(event: NodeEvent, real: &Scratch, model: &mut Node) {
    let request = match event {
        HandOver => Some(Request::HandOver),
        Void => Some(Request::Void),
        Confirm => Some(Request::Confirm { invocation: "2".into() }),
        Keep => Some(Request::Keep),
        Restore => Some(Request::Restore(RestoreReason::CheckFailed)),
        _ => None,
    };
    match (event, request) {
        (_, Some(request)) => (drop(real.request(&request)), model.request(&request)),
        (GuardRuns, _) => (real.run_guard(), run_guard(model)),
        (KubeletExits, _) => (real.kill_kubelet(), model.kill_kubelet()),
        (CleanRestart, _) => (real.restart_kubelet(false), model.restart_by_hand()),
        (AutomaticRestart, _) => (real.restart_kubelet(true), model.restart_after_exit()),
        (Silence, _) => (real.expire_check_in(), model.expire_check_in()),
        (Reboot, _) => (drop(real.reboot()), model.reboot()),
        (Edit, _) => (real.write("etc/config.yaml", "edited"), model.edit_by_hand()),
        (DamageCopy, _) => (real.damage_restore_point(), model.copy_whole = false),
        (Recover, _) => (drop(real.recover(&["op"])), model.recover()),
        _ => (real.close().unwrap_or_default(), model.close()),
    };
}

/// As in the scratch root, the next second starts at once and systemd restarts nothing.
fn run_guard(model: &mut Node) {
    for _ in 0..4 {
        while model.guard_step() {}
        model.now += 1000;
    }
}

fn comparable(progress: Option<Progress>) -> impl PartialEq + std::fmt::Debug {
    let progress = progress.unwrap();
    let Progress { verdict, obstacle, started, put_back, closed, trial_invocation, .. } = progress;
    let kubelets = (trial_invocation, progress.return_invocation, progress.was_restarted);
    (verdict, obstacle, started, put_back, closed, kubelets, progress.exited_after.is_some())
}

fn assert_same_result(guard_restores: bool, events: &[NodeEvent]) {
    let mut real = Scratch::new(&["sh"]);
    (real.terms.guard_restores, real.terms.timings.soak) = (guard_restores, std::time::Duration::ZERO);
    real.stage().unwrap().unwrap();
    let mut model = Node::staged(real.terms.clone(), 1_000_000);
    events.iter().for_each(|&event| apply_to_both(event, &real, &mut model));

    let scenario = format!("guard_restores={guard_restores} {events:?}");
    let view = real.request(&Request::Look).unwrap();
    let modelled = model.view();
    let file = match model.file {
        File::Old => OLD,
        File::New => NEW,
        _ => b"edited",
    };
    assert_eq!(real.file().unwrap(), file, "{scenario}");
    let [kubelet, modelled_kubelet] =
        [view.kubelet, modelled.kubelet].map(|it| it.map(|it| (it.id, it.is_on_request)));
    assert_eq!(kubelet, modelled_kubelet, "{scenario}");
    assert_eq!(comparable(view.operation), comparable(modelled.operation), "{scenario}");
}

#[test]
fn model_and_scripts_agree_on_each_single_event() {
    for &event in FAULTS.iter().step_by(stride(5)) {
        assert_same_result(true, &[event, HandOver, GuardRuns]);
        assert_same_result(true, &[HandOver, GuardRuns, event, GuardRuns]);
        assert_same_result(true, &[HandOver, GuardRuns, event, Restore, GuardRuns]);
        assert_same_result(false, &[HandOver, GuardRuns, event, GuardRuns]);
    }
}

#[test]
fn model_and_scripts_agree_on_seeded_scenarios() {
    for seed in (0..40).step_by(stride(7)) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let faults = std::iter::repeat_with(|| FAULTS[rng.usize(..FAULTS.len())]).take(4);
        let events: Vec<_> = [HandOver, GuardRuns].into_iter().chain(faults).chain([GuardRuns]).collect();
        assert_same_result(seed % 4 != 0, &events);
    }
}
