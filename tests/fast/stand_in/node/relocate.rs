//! Rewrites the paths in scripts so that they lead into a scratch root, and panics where one would not.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::root::{KUBELET, Root, STAND_INS};

const CGROUPS: &str = "/sys/fs/cgroup";
const MOVED: [&str; 5] = ["/etc", "/var", "/run", CGROUPS, KUBELET];
/// Not moved, so no script may name them. Of /proc they read the clock, the boot and our own processes.
const FORBIDDEN: [&str; 8] = ["/boot", "/dev/shm", "/home", "/opt", "/root", "/srv", "/sys", "/tmp"];

/// For a script that runs in the Pod, and reaches the host only through `$proc`.
pub fn pod_script(root: &Root, script: &str) -> String {
    let other_mention = code(script).find(|line| line.trim() != "proc=/proc" && mentions(line, "/proc"));
    assert_eq!(other_mention, None, "the script would read this machine");
    script.replace("proc=/proc", &format!("proc={}/proc", root.prefix))
}

/// For a script that runs on the host, and for an input that is code or holds paths.
pub fn host_script(root: &Root, script: &str) -> String {
    // Most lines come with every exec, and checking them each time was much of a test's cost.
    static CHECKED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    for line in code(script).filter(|line| !CHECKED.lock().unwrap().contains(*line)) {
        assert!(!escapes(line), "the script could reach this machine: {line}");
        CHECKED.lock().unwrap().insert(line.to_owned());
    }
    let (mut moved, mut copied) = (String::new(), 0);
    for (index, _) in script.match_indices('/') {
        moved += &script[std::mem::replace(&mut copied, index)..index];
        if script[..index].ends_with("PATH=") {
            moved += &format!("{}/usr/bin:", root.prefix);
        } else if MOVED.iter().any(|path| begins_at(script, index, path)) {
            moved += &root.prefix;
        }
    }
    moved += &script[copied..];
    let state_moved = code(&moved)
        .filter_map(|line| line.strip_prefix("state=/"))
        .all(|path| path.starts_with(&root.prefix[1..]));
    assert!(state_moved, "the script would keep its state on this machine");
    moved
}

fn escapes(line: &str) -> bool {
    let avoids_stand_in = |name: &&str| *name != "kubelet" && line.contains(&format!("bin/{name}"));
    let keeps_stand_ins_first = |value: &str| ["/", "$PATH", "${PATH"].iter().any(|it| value.starts_with(it));
    FORBIDDEN.iter().any(|path| mentions(&line.replace(CGROUPS, ""), path))
        || STAND_INS.iter().any(avoids_stand_in)
        || !line.split("PATH=").skip(1).all(keeps_stand_ins_first)
        || line.contains("env -i") && !line.contains("PATH=/")
}

fn code(script: &str) -> impl Iterator<Item = &str> {
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.map(|line| line.split(" # ").next().unwrap())
}

fn mentions(line: &str, path: &str) -> bool {
    line.match_indices(path).any(|(index, _)| begins_at(line, index, path))
}

/// Whether an absolute path begins here, with these whole parts. `"$op"/boot` is none.
fn begins_at(text: &str, index: usize, path: &str) -> bool {
    let in_word = |character: char| character.is_alphanumeric() || "_.".contains(character);
    let before = || text[..index].trim_end_matches(['"', '\'']);
    text[index..].strip_prefix(path).is_some_and(|rest| !rest.starts_with(in_word))
        && !before().ends_with(in_word)
        && !before().ends_with(['}', '*'])
}

#[test]
fn paths_move_into_the_root_and_what_cannot_move_is_refused() {
    let root = Root::install("node");
    let moved = host_script(&root, r#"state=/var/lib/x; cat "/etc/a" "$op"/run ${b:-/run} /proc/uptime"#);
    assert_eq!(
        moved.replace(&root.prefix, "ROOT"),
        r#"state=ROOT/var/lib/x; cat "ROOT/etc/a" "$op"/run ${b:-ROOT/run} /proc/uptime"#
    );
    for line in [": >/opt/x", "/usr/bin/systemctl show", "PATH=$other", "env -i sh"] {
        assert!(escapes(line), "{line}");
    }
}
