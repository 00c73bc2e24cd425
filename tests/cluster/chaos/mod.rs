//! Random changes under random faults. A seed decides a series of rounds on one fresh node.
//!
//! `CHAOS_SEEDS=0..30 CHAOS_ROUNDS=10 cargo test --test cluster chaos -- --nocapture`

mod oracle;
mod states;

use std::sync::Mutex;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use crate::harness::{Lab, Node, Run};
use oracle::Claims;

const NODES_AT_ONCE: usize = 8;
const FLAGS: &str = "/etc/default/kubelet";
const QUICK: &str = "--soak 3s -o json";
/// These are set up before or after a trial, and do not disturb it.
const STATES: [Fault; 5] = [
    Fault::BrokenInput,
    Fault::StaleRestorePoint,
    Fault::ClonedHistory,
    Fault::CrashAfterTheSoak,
    Fault::FailedRollback,
];
const POD_FAULTS: [Fault; 3] = [Fault::PodOverrunsItsLimit, Fault::PodNeverFits, Fault::PodCrashes];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Good,
    Fatal,
    /// The kubelet exits after it has renewed its Lease and opened its port.
    LateFatal,
    /// The kubelet is killed in the soak, when it may have passed every other check.
    DiesInTheSoak,
    FatalForNewPods,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    None,
    KillPlugin,
    KillGuard,
    CutApi,
    FreezeApi,
    Edit,
    Rival,
    PowerCut,
    FillDisk,
    FillInodes,
    CleanRestart,
    PodOverrunsItsLimit,
    PodNeverFits,
    PodCrashes,
    /// An input of the next start is broken before the change, and is repaired once that has been refused.
    BrokenInput,
    StaleRestorePoint,
    ClonedHistory,
    /// The plugin is killed, and the cluster's records are deleted.
    RecordsDeleted,
    CrashAfterTheSoak,
    FailedRollback,
}

#[test]
fn no_report_is_untrue_and_no_node_is_stranded() {
    let setting = |name: &str, default: &str| std::env::var(name).unwrap_or_else(|_| default.to_owned());
    let (seeds, rounds) = (setting("CHAOS_SEEDS", "0..1"), setting("CHAOS_ROUNDS", "3").parse().unwrap());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = Mutex::new(first.parse::<u64>().unwrap()..end.parse().unwrap());
    std::thread::scope(|scope| {
        for _ in 0..NODES_AT_ONCE {
            scope.spawn(|| {
                std::iter::from_fn(|| seeds.lock().unwrap().next()).for_each(|seed| series(seed, rounds))
            });
        }
    });
}

fn series(seed: u64, rounds: u32) {
    let (lab, mut rng) = (Lab::borrow(1), Rng::with_seed(seed));
    let node = lab.nodes[0].before_each_start(&format!(
        r#"cd /var/lib/kubelet; rm -f cpu_manager_state
        ! grep -q 'MaxFiles: 2...$' {0} || echo '{{"policyName":"static"}}' >cpu_manager_state
        ! grep -q 'MaxFiles: 3...$' {0} || systemd-run --quiet --collect sh /kill-later "$INVOCATION_ID"
        [ ! -e /run/only-with ] || grep -qf /run/only-with {0} || exit 1
        ! grep -q 'MaxFiles: 1...$' {0}"#,
        Node::CONFIG
    ));
    node.write(
        "/kill-later",
        r#"sleep 4; [ "$(systemctl show kubelet -p InvocationID --value)" != "$1" ] || systemctl kill -s KILL kubelet"#,
    );
    node.write(FLAGS, "KUBELET_EXTRA_ARGS=--max-open-files=1500000\n").restart();
    // Our state gets a disk of its own to fill, or one that outlasts a power cut. A full root disk would cost the images.
    let rare = if seed % 2 == 1 {
        node.sh(
            "mkdir /var/lib/kubeletcfg; mount -t tmpfs -o size=2m,nr_inodes=300 small /var/lib/kubeletcfg",
        );
        [Fault::FillDisk, Fault::FillInodes]
    } else {
        [Fault::PowerCut; 2]
    };
    use Fault::{CleanRestart, CutApi, Edit, FreezeApi, KillGuard, KillPlugin, Rival};
    let faults = [
        [Fault::None, KillPlugin, KillGuard, CutApi, FreezeApi, Edit, Rival, CleanRestart].as_slice(),
        &[Fault::RecordsDeleted],
        &STATES,
        &rare,
        &POD_FAULTS,
    ]
    .concat();
    let harmful = [Change::Fatal, Change::LateFatal, Change::DiesInTheSoak, Change::FatalForNewPods];
    let changes = [[Change::Good; 4], harmful].concat();
    for number in 0..rounds {
        let (change, fault) = (*rng.choice(&changes).unwrap(), *rng.choice(&faults).unwrap());
        let title = format!("seed {seed} round {number}: {change:?} with {fault:?}");
        println!("{title}: {}", round(&lab, (change, fault), number, &mut rng, &title));
    }
}

/// Gives the outcomes that were reported.
fn round(lab: &Lab, (change, fault): (Change, Fault), number: u32, rng: &mut Rng, title: &str) -> String {
    let node = &lab.nodes[0];
    let (field, value) = match change {
        Change::Good => ("containerLogMaxFiles", 100 + number),
        Change::Fatal => ("containerLogMaxFiles", 1000 + number),
        Change::LateFatal => ("containerLogMaxFiles", 2000 + number),
        Change::DiesInTheSoak => ("containerLogMaxFiles", 3000 + number),
        Change::FatalForNewPods => ("podPidsLimit", 1),
    };
    let before = node.configz()[field].take();
    // Every other change is a set: the file, and a flag.
    let flag_before = node.configz()["maxOpenFiles"].take();
    let flag_value = if number.is_multiple_of(2) { (2_000_000 + number).into() } else { flag_before.clone() };
    lab.write("reference.yaml", format!("{field}: {value}\nmaxOpenFiles: {flag_value}"));
    let soak = match (change, fault) {
        // The kubelet measures a Pod's disk only every ten seconds.
        (_, Fault::PodOverrunsItsLimit) => 30,
        (Change::DiesInTheSoak, _) | (_, Fault::PodCrashes) => 12,
        _ => 3,
    };
    let apply = format!(
        "apply -f reference.yaml {node} --yes --soak {soak}s -o json --confirm-timeout 15s --write=auto --allow harmful"
    );
    let setting = format!("{field}: {value}");
    let pod = format!("busy-{number}");
    match fault {
        Fault::PodOverrunsItsLimit => lab.pod_that_will_overrun_its_limit(&pod, node),
        Fault::PodCrashes => lab.pod_that_will_crash(&pod, node),
        Fault::BrokenInput => states::broken_input(lab, &apply, rng, title),
        Fault::StaleRestorePoint => states::stale_restore_point(lab, &apply, &setting, number, title),
        Fault::ClonedHistory => states::cloned_history(lab, title),
        _ => {}
    }
    let edit = format!("# by hand in round {number}.");
    let resume = format!("resume {node} {QUICK}");

    let mut running = lab.spawn(apply.clone());
    running.until("staged revision");
    // These two waits are the schedule itself.
    sleep(Duration::from_millis(rng.u64(..4000)));
    let outage = Duration::from_secs(rng.u64(1..20));
    let mut runs = Vec::new();
    let fill = |how: &str| {
        node.exec(&["sh", "-c", &format!("cd /var/lib/kubeletcfg && {how}")], b"");
        sleep(outage);
        node.sh("rm -f /var/lib/kubeletcfg/filler*");
    };
    match fault {
        Fault::None | Fault::BrokenInput | Fault::StaleRestorePoint | Fault::ClonedHistory => {}
        Fault::CrashAfterTheSoak | Fault::FailedRollback => {}
        Fault::RecordsDeleted => {
            running.signal("KILL");
            lab.kubectl("delete configmaps --all");
        }
        Fault::KillPlugin => drop(running.signal("KILL")),
        Fault::KillGuard => {
            drop(node.exec(&["systemctl", "kill", "--signal=KILL", "kubeletcfg-guard-*"], b""))
        }
        Fault::CutApi | Fault::FreezeApi => {
            if fault == Fault::CutApi {
                lab.door.cut()
            } else {
                lab.door.freeze()
            }
            sleep(outage);
            lab.door.restore();
        }
        Fault::Edit => drop(node.sh(&format!("echo '{edit}' >>{}", Node::CONFIG))),
        Fault::Rival => runs.push(lab.run(if rng.bool() { apply } else { resume.clone() })),
        Fault::PowerCut => drop(node.power_cycle()),
        Fault::CleanRestart => drop(node.exec(&["systemctl", "restart", "kubelet"], b"")),
        Fault::PodOverrunsItsLimit | Fault::PodCrashes => drop(node.trigger(&pod)),
        Fault::PodNeverFits => lab.bind_pod(&pod, node, "6400"),
        Fault::FillDisk => fill("head -c 3M /dev/zero >filler"),
        Fault::FillInodes => fill("touch $(seq -f filler-%g 300)"),
    }
    runs.push(running.wait());

    runs.push(lab.run(resume));
    let claims = Claims {
        field,
        before,
        value,
        flag: [flag_before, flag_value],
        is_harmful: change != Change::Good,
        is_undisturbed: fault == Fault::None || STATES.contains(&fault) || POD_FAULTS.contains(&fault),
        was_restarted: fault == Fault::CleanRestart,
        edit: (fault == Fault::Edit).then_some(&edit),
        runs: &runs,
    };
    let story = runs.iter().map(Run::to_string).collect::<Vec<_>>().join("\n");
    oracle::judge(lab, &claims).unwrap_or_else(|untruth| panic!("{title}: {untruth}\n{story}"));
    match (change, fault) {
        (Change::Good, Fault::CrashAfterTheSoak) => states::crash_after_the_soak(lab, title),
        (Change::Good, Fault::FailedRollback) => states::failed_rollback(lab, &setting, title),
        _ => {}
    }
    lab.run("release --all");
    lab.kubectl(format!("delete pod {pod} --ignore-not-found"));
    lab.kubectl("delete leases --all");
    claims.outcomes().join(", ")
}
