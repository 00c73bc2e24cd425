//! Runs the real scripts in a scratch root, kills them at every step, and checks the order of their writes.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::Refusal;
use super::scratch::{MODE, NEW, OLD, Scratch};
use crate::record::change::{
    FileHash, KeptEdit, Progress, Request, RestoreReason, STATE_DIR, Verdict, sample,
};
use crate::sweep::stride;

const SH: &[&str] = &["sh"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Act {
    Stage,
    HandOver,
    Guard,
    KubeletExits,
    FatalEdit,
    Confirm,
    Recover,
    Boot,
    Close,
}
use Act::*;

/// The paths through an operation, each with the number of leading actions that another path covers.
const SCENARIOS: [(&[Act], usize); 4] = [
    (&[Stage, HandOver, Guard, Confirm, Guard, Close], 0),
    (&[Stage, HandOver, Guard, KubeletExits, Guard, Close], 4),
    (&[Stage, HandOver, Guard, Recover], 3),
    (&[Stage, HandOver, Guard, Boot, Guard], 3),
];

fn act(node: &Scratch, act: Act) {
    match act {
        Stage => drop(node.stage()),
        HandOver => drop(node.request(&Request::HandOver)),
        Guard => node.run_guard(),
        KubeletExits => node.kill_kubelet(),
        FatalEdit => node.write("etc/config.yaml", "fatal"),
        Confirm => drop(node.request(&Request::Confirm { invocation: "2".into() })),
        Recover => drop(node.recover(&["op"])),
        Boot => drop(node.reboot()),
        Close => node.close().unwrap_or_default(),
    }
}

fn after(acts: &[Act]) -> Scratch {
    let node = Scratch::new(SH);
    acts.iter().for_each(|&next| act(&node, next));
    node
}

fn progress(node: &Scratch) -> Progress {
    node.request(&Request::Look).unwrap().operation.unwrap_or_default()
}

fn is_confirmed(node: &Scratch) -> bool {
    node.path("state/operations/op/marks/verdict")
        .read_link()
        .is_ok_and(|word| word == Path::new("confirmed"))
}

/// The final state: the files, the marks, whether a kubelet runs, and whether a guard is enabled.
fn result(node: &Scratch) -> (Vec<Option<Vec<u8>>>, BTreeSet<String>, bool, bool) {
    let marks = node.path("state/operations/op/marks").read_dir().unwrap();
    let marks = marks.map(|mark| mark.unwrap().file_name().into_string().unwrap());
    let marks = marks.filter(|mark| mark != "trial-exited" && mark != "return-stopped").collect();
    (node.files(), marks, node.kubelet_runs(), node.guard_is_enabled())
}

/// A `stride` above 1 takes a sample of the steps, which `seed` chooses.
fn kill_at_every_step(stride: usize, seed: u64, new_node: impl Fn() -> Scratch) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut kills = 0;
    for (scenario, covered) in SCENARIOS {
        let node = new_node();
        scenario[..covered].iter().for_each(|&next| act(&node, next));
        for &next in &scenario[covered..] {
            node.save("before");
            act(&node, next);
            node.save("after");
            let (expected, starts) = (result(&node), node.starts());
            for step in (rng.usize(..stride)..).step_by(stride) {
                node.go_back_to("before");
                if !node.kill_at(step, || act(&node, next)) {
                    break;
                }
                kills += 1;
                let at = format!("{next:?} of {scenario:?}, killed at step {step}");
                assert!(
                    node.files().into_iter().map(Option::unwrap).all(|it| it == OLD || it == NEW),
                    "{at}"
                );
                assert_eq!(
                    std::fs::metadata(&node.terms.files[0].path).unwrap().permissions().mode() & 0o777,
                    MODE,
                    "{at}"
                );
                node.save("killed");

                let should_boot_on = if is_confirmed(&node) { NEW } else { OLD };
                assert!(
                    node.reboot().iter().all(|it| it.as_deref() == Some(should_boot_on)),
                    "{at}, then a boot"
                );
                assert!(node.kubelet_runs(), "{at}, then a boot");

                node.go_back_to("killed");
                act(&node, next);
                // A finished guard needs no second run, and a close removes its unit.
                let rerun = result(&node);
                assert_eq!(
                    (&rerun.0, &rerun.1, rerun.2),
                    (&expected.0, &expected.1, expected.2),
                    "{at}, then a rerun"
                );
                assert!(rerun.3 || !expected.3, "{at}: the rerun left no guard");
                assert!(node.starts() <= starts + u32::from(next == Boot), "{at}: one restart too many");
            }
            node.go_back_to("after");
        }
    }
    assert!(kills * stride > 60, "only {kills} steps were found");
}

#[test]
fn killed_at_every_step_under_dash() {
    kill_at_every_step(stride(15), 0, || Scratch::new(&["dash"]));
}

#[test]
fn a_set_is_killed_at_every_step() {
    kill_at_every_step(stride(15), 1, || Scratch::with_set(&["dash"]));
}

#[test]
fn killed_at_every_step_under_bash() {
    kill_at_every_step(stride(15), 2, || Scratch::new(&["bash", "--posix"]));
}

#[test]
#[ignore = "needs busybox; .ci/run installs it and runs this"]
fn killed_at_every_step_under_busybox() {
    kill_at_every_step(stride(15), 3, || Scratch::with_set(&["busybox", "sh"]));
}

#[test]
#[ignore = "needs uutils; .ci/run installs it and runs this"]
fn killed_at_every_fourth_step_with_uutils() {
    const UUTILS: &[&str] = &["env", "PATH=/usr/lib/cargo/bin/coreutils:/usr/bin:/bin", "dash"];
    // Without -d, its sync flushes the whole machine.
    let node = Scratch::with_set(UUTILS);
    [Stage, HandOver, Guard, Recover].into_iter().for_each(|next| act(&node, next));
    let steps = node.text("steps");
    let syncs: Vec<_> = steps.lines().filter(|step| step.starts_with("sync")).collect();
    assert!(!syncs.is_empty() && syncs.iter().all(|step| step.starts_with("sync -d /")), "{steps}");
    // Its programs start slowly, and the full sweep of a set under dash has the same steps.
    kill_at_every_step(4, 4, || Scratch::with_set(UUTILS));
}

/// Replays the steps against a disk that loses every write that was not synced.
#[test]
fn nothing_depends_on_a_write_that_is_not_synced() {
    let parent = |path: &str| Path::new(path).parent().unwrap().to_str().unwrap().to_owned();
    for (scenario, _) in SCENARIOS {
        let node = Scratch::with_set(SH);
        let (mut unsynced, mut synced) = (BTreeSet::<String>::new(), BTreeSet::<String>::new());
        let mut commits = 0;
        for &next in scenario {
            node.write("steps", "");
            act(&node, next);
            for step in node.text("steps").lines().filter(|step| !step.contains("check-in")) {
                let words: Vec<_> = step.split(' ').filter(|word| !word.starts_with('-')).collect();
                let words: Vec<_> = words.iter().map(|word| word.trim_end_matches('/')).collect();
                match words[..] {
                    ["sync", ref paths @ ..] => {
                        unsynced.retain(|path| !paths.contains(&path.as_str()));
                        synced.extend(paths.iter().map(|&path| path.to_owned()));
                    }
                    // A spare is synced when it is used.
                    ["cp" | "mv", _, spare] if spare.contains("/etc/.kubeletcfg-") => {}
                    ["mv", from, to] => {
                        assert!(synced.remove(from), "{step}: its source was not synced");
                        if node.terms.files.iter().any(|file| file.path == to) || to.ends_with("/current") {
                            assert_eq!(unsynced, BTreeSet::new(), "{step}");
                            commits += 1;
                        }
                        unsynced.insert(parent(to));
                    }
                    ["cp", ref sources @ .., dir] => {
                        let name = |source: &&str| format!("{dir}/{}", source.rsplit('/').next().unwrap());
                        unsynced.extend(sources.iter().map(name).chain([dir.to_owned()]));
                    }
                    ["rm", file] if file.ends_with("/checkpoint") => drop(unsynced.insert(parent(file))),
                    ["ln", _, link] => drop(unsynced.insert(parent(link))),
                    ["mkdir", ref dirs @ ..] => unsynced.extend(dirs.iter().map(|dir| parent(dir))),
                    ["systemctl", ..] => assert_eq!(unsynced, BTreeSet::new(), "{step}"),
                    _ => {}
                }
            }
            assert_eq!(unsynced, BTreeSet::new(), "at the end of {next:?}");
        }
        assert!(commits >= 3, "{scenario:?} never replaced the file");
    }
}

#[test]
fn an_edit_of_either_file_keeps_no_failed_value_in_place() {
    for (index, name) in ["etc/config.yaml", "etc/flags"].into_iter().enumerate() {
        for recovery in [[KubeletExits, Guard], [Boot, Guard], [KubeletExits, Recover]] {
            let node = Scratch::with_set(SH);
            [Stage, HandOver, Guard].into_iter().for_each(|next| act(&node, next));
            node.write(name, "edited");
            recovery.into_iter().for_each(|next| act(&node, next));
            assert_eq!(node.files(), [Some(OLD.into()), Some(OLD.into())], "{name} {recovery:?}");
            let copy = format!("edited-op-{}", index + 1);
            assert_eq!(node.text(&format!("state/{copy}")), "edited");
            assert_eq!(progress(&node).kept_edits, [KeptEdit { index, copy: format!("{STATE_DIR}/{copy}") }]);
            assert!(node.kubelet_runs());
        }
    }
}

#[test]
fn a_second_edit_does_not_replace_the_copy_of_the_first() {
    let node = after(&[Stage, HandOver, Guard, FatalEdit, KubeletExits]);
    node.write("state/edited-op-1", "earlier");
    act(&node, Guard);
    assert_eq!([node.text("state/edited-op-1"), node.text("state/edited-op-1.2")], ["earlier", "fatal"]);
}

#[test]
fn no_file_is_restored_unless_all_can_be() {
    let mut node = Scratch::with_set(SH);
    node.terms.files[1].restore_point = FileHash::of(None);
    node.terms.files[1].found = FileHash::of(None);
    std::fs::remove_file(node.path("etc/flags")).unwrap();
    node.terms.files.reverse();
    [Stage, HandOver, Guard].into_iter().for_each(|next| act(&node, next));
    node.write(&format!("state/files/{}", FileHash::of(Some(OLD))), "damaged");
    std::fs::remove_file(node.path("etc/.kubeletcfg-op-restore-2")).unwrap();
    node.request(&Request::Restore(RestoreReason::Unproven));
    act(&node, Guard);
    assert_eq!(node.files(), [Some(NEW.into()), Some(NEW.into())]);
    assert!(node.kubelet_runs() && !progress(&node).put_back);
}

#[test]
fn a_set_that_cannot_be_written_whole_is_withdrawn() {
    let node = Scratch::with_set(SH);
    [Stage, HandOver].into_iter().for_each(|next| act(&node, next));
    std::fs::remove_file(node.path("etc/.kubeletcfg-op-candidate-2")).unwrap();
    std::fs::create_dir_all(node.path("etc/.kubeletcfg-op-candidate-2.part/in-the-way")).unwrap();
    act(&node, Guard);
    assert_eq!(node.files(), [Some(OLD.into()), Some(OLD.into())]);
    assert_eq!((progress(&node).verdict, node.starts()), (Some(Verdict::Void), 1));
}

#[test]
fn a_boot_completes_a_set_that_is_not_to_be_restored() {
    let mut node = Scratch::with_set(SH);
    node.terms.guard_restores = false;
    [Stage, HandOver].into_iter().for_each(|next| act(&node, next));
    node.save("before");
    for step in 0.. {
        node.go_back_to("before");
        let killed = node.kill_at(step, || act(&node, Guard));
        let files = node.reboot();
        assert!(files[0] == files[1] && node.kubelet_runs(), "step {step}");
        if !killed {
            break;
        }
    }
}

#[test]
fn a_symlink_stays_a_symlink() {
    let node = Scratch::new(SH);
    std::fs::create_dir(node.path("real")).unwrap();
    std::fs::rename(&node.terms.files[0].path, node.path("real/file")).unwrap();
    std::os::unix::fs::symlink("../real/file", &node.terms.files[0].path).unwrap();
    [Stage, HandOver, Guard].into_iter().for_each(|next| act(&node, next));
    assert_eq!(node.text("real/file").as_bytes(), NEW);
    [KubeletExits, Guard, Close].into_iter().for_each(|next| act(&node, next));
    assert_eq!(node.text("real/file").as_bytes(), OLD);
    assert!(Path::new(&node.terms.files[0].path).is_symlink());
    assert_eq!(node.path("real").read_dir().unwrap().count(), 1, "a spare was left");
}

#[test]
fn a_file_may_be_absent_before_or_after() {
    let mut node = Scratch::new(SH);
    std::fs::remove_file(&node.terms.files[0].path).unwrap();
    (node.terms.files[0].found, node.terms.files[0].restore_point) = (FileHash::of(None), FileHash::of(None));
    [Stage, HandOver, Guard].into_iter().for_each(|next| act(&node, next));
    assert_eq!(node.file().unwrap(), NEW);
    [KubeletExits, Guard].into_iter().for_each(|next| act(&node, next));
    assert_eq!(node.file(), None);

    let mut node = Scratch::new(SH);
    node.terms.files[0].candidate = FileHash::of(None);
    [Stage, HandOver, Guard].into_iter().for_each(|next| act(&node, next));
    assert_eq!(node.file(), None);
    [KubeletExits, Guard].into_iter().for_each(|next| act(&node, next));
    assert_eq!(node.file().unwrap(), OLD);
    assert_eq!(std::fs::metadata(&node.terms.files[0].path).unwrap().permissions().mode() & 0o777, MODE);
}

#[test]
fn a_drill_does_not_leave_the_kubelet_stopped_for_an_edit() {
    let mut node = Scratch::new(SH);
    (node.terms.files[0].candidate, node.terms.restarts) = (node.terms.files[0].found.clone(), false);
    [Stage, HandOver, Guard].into_iter().for_each(|next| act(&node, next));
    assert!(node.request(&Request::StopForDrill).unwrap().kubelet.is_none());
    node.write("etc/config.yaml", "edited");
    act(&node, Guard);
    assert_eq!(
        (node.file().unwrap(), node.text("state/edited-op-1"), node.starts()),
        (OLD.into(), "edited".into(), 2)
    );
}

#[test]
fn a_restore_is_tried_again_and_needs_no_free_inode() {
    let node = after(&[Stage, HandOver, Guard, KubeletExits]);
    node.write("no-rename", "");
    act(&node, Guard);
    assert!(node.file().unwrap() == NEW && node.guard_is_enabled());
    std::fs::remove_file(node.path("no-rename")).unwrap();
    act(&node, Guard);
    assert_eq!((node.file().unwrap(), node.starts()), (OLD.into(), 3));

    let node = after(&[Stage, HandOver, Guard, KubeletExits]);
    node.write("no-inodes", "");
    act(&node, Guard);
    assert_eq!((node.file().unwrap(), node.starts(), progress(&node).guard_done), (OLD.into(), 3, true));
}

#[test]
fn an_edit_is_kept_aside_wherever_the_guard_is_killed() {
    let node = after(&[Stage, HandOver, Guard, FatalEdit, KubeletExits]);
    node.save("before");
    for step in 0.. {
        node.go_back_to("before");
        let killed = node.kill_at(step, || act(&node, Guard));
        act(&node, Guard);
        assert_eq!(
            (node.file().unwrap(), node.text("state/edited-op-1").as_str()),
            (OLD.into(), "fatal"),
            "step {step}"
        );
        assert!(result(&node).2 && progress(&node).kept_edits.len() == 1, "step {step}");
        if !killed {
            break;
        }
    }
}

#[test]
fn no_spare_is_left_after_a_power_failure() {
    let entries = |node: &Scratch| node.path("etc").read_dir().unwrap().count();
    assert_eq!(entries(&after(&[Stage, HandOver, Boot, Guard])), 1);
    let node = after(&[Stage]);
    std::fs::remove_file(node.path("state/current")).unwrap();
    node.call(&node.layout().tidy()).unwrap();
    assert_eq!(entries(&node), 1);
}

#[test]
fn a_systemd_without_invocation_ids_is_watched_by_process() {
    let node = Scratch::new(SH);
    node.write("old-systemd", "");
    [Stage, HandOver, Guard].into_iter().for_each(|next| act(&node, next));
    let running = node.request(&Request::Look).unwrap().kubelet.unwrap().id;
    assert_eq!((progress(&node).trial_invocation, progress(&node).verdict), (Some(running), None));
    [KubeletExits, Guard].into_iter().for_each(|next| act(&node, next));
    assert_eq!(node.file().unwrap(), OLD);
}

#[test]
fn a_path_is_only_ever_text() {
    let mut node = Scratch::new(SH);
    let odd = node.path("etc/-a b'\"$(touch ran)\t*\x1b[2J\\.yaml ");
    std::fs::rename(&node.terms.files[0].path, &odd).unwrap();
    node.terms.files[0].path = odd.to_str().unwrap().to_owned();
    [Stage, HandOver, Guard].into_iter().for_each(|next| act(&node, next));
    assert_eq!(node.file().unwrap(), NEW);
    act(&node, Recover);
    assert_eq!(node.file().unwrap(), OLD);
    assert!(!node.text("steps").contains("\ntouch ran"));
}

#[test]
fn staging_refuses_an_edited_file_and_a_locked_node() {
    let node = Scratch::new(SH);
    node.write("etc/config.yaml", "edited");
    assert_eq!(node.stage().unwrap(), Err(Refusal::Edited));
    assert!(!node.path("state").exists());

    let mut node = after(&[Stage]);
    node.terms.operation = "rival".into();
    assert_eq!(node.stage().unwrap(), Err(Refusal::Taken("op".into())));
}

#[test]
fn only_the_verified_process_can_be_confirmed() {
    let node = after(&[Stage, HandOver, Guard]);
    node.request(&Request::Confirm { invocation: "1".into() });
    assert_eq!(progress(&node).verdict, None);
    node.request(&Request::Restore(RestoreReason::Unproven));
    act(&node, Confirm);
    assert_eq!(progress(&node).verdict, Some(Verdict::Restore(RestoreReason::Unproven)));
}

#[test]
fn recover_says_why_it_stops() {
    let refusal = |node: &Scratch, args: &[&str]| {
        let (file, output) = (node.file(), node.recover(args));
        assert_eq!((output.status.code(), node.file(), node.starts()), (Some(1), file, 2));
        String::from_utf8(output.stderr).unwrap()
    };
    let node = after(&[Stage, HandOver, Guard]);
    assert!(refusal(&node, &["older"]).contains("out of date"));
    node.damage_restore_point();
    assert!(refusal(&node, &["op"]).contains("missing or damaged"));

    let node = after(&[Stage, HandOver, Guard, Confirm, Guard, Close]);
    assert!(refusal(&node, &["op"]).contains("--even-if-confirmed"));
    node.write("etc/config.yaml", "edited");
    assert!(refusal(&node, &["op"]).contains("someone has edited it"));
    assert!(node.recover(&["op", "--even-if-confirmed"]).status.success());
    assert_eq!((node.file().unwrap(), node.starts()), (OLD.to_vec(), 3));
    assert_eq!(node.text("state/edited-op-1"), "edited");
}

#[test]
fn a_state_directory_of_format_1_opens() {
    let node = Scratch::new(SH);
    node.adopt_state(&sample::fixture("node"));
    let history = node.call(&node.layout().history()).unwrap().unwrap();
    assert_eq!((history.open, history.journal.revisions().len()), (false, 4));
    for revision in history.journal.revisions() {
        assert!(history.file(&revision.files[0].sha256).is_some(), "revision {}", revision.number);
    }
    let progress = progress(&node);
    assert_eq!(
        (Some(progress.id), progress.verdict),
        (history.current, Some(Verdict::Restore(RestoreReason::Exited)))
    );
    assert!(progress.put_back && progress.guard_done && progress.exited_after.is_some());
}

#[test]
fn a_newer_format_and_a_damaged_copy_are_not_used() {
    let node = after(&[Stage]);
    let hash = &node.terms.files[0].restore_point;
    let history = || node.call(&node.layout().history()).unwrap();
    assert_eq!(history().unwrap().file(hash), Some(crate::record::node::Content::of(OLD)));
    node.damage_restore_point();
    assert_eq!(history().map(|it| (it.open, it.file(hash))), Ok((true, None)));
    node.write("state/format", "4\n");
    assert_eq!(history(), Err(crate::record::change::Unreadable::Newer(4)));
}
