//! The `readiness` check: Pods that were Ready are Ready again, by the word of the kubelet that runs now.

use crate::record::change::{Check, CheckName, Tolerated};
use crate::record::reading::Reading;
use crate::record::workload::{Pod, ProbeSuccesses};

/// A Pod that should run, and is not known to be Ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unready {
    pub uid: String,
    /// `NAMESPACE/NAME`.
    pub pod: String,
    pub why: String,
}

impl Unready {
    /// A stored Ready outlives a restart until the Pod's first probe, which may wait for a whole period.
    pub fn of(pod: &Pod, successes: &Reading<ProbeSuccesses>) -> Option<Self> {
        let probed_as = pod.static_uid.as_ref().unwrap_or(&pod.uid);
        let unproven = |(container, needed): &(String, u64)| match successes.as_result() {
            Ok(all) if all.get(&(probed_as.clone(), container.clone())) >= Some(needed) => None,
            Ok(_) => Some(format!("has not passed the probe of {container} under this kubelet")),
            Err(reason) => Some(format!("has probes whose results cannot be read: {reason}")),
        };
        let why = match pod.is_ready {
            _ if pod.finished() || pod.deleted.is_some() => return None,
            true => pod.readiness_probes.iter().find_map(unproven)?,
            false => "is not Ready".to_owned(),
        };
        Some(Self { uid: pod.uid.clone(), pod: pod.to_string(), why })
    }
}

/// `is_current` says that `unready` was read from the kubelet that is being checked.
pub fn check(unready: &Reading<Vec<Unready>>, tolerated: &Tolerated, is_current: bool) -> Check {
    let name = CheckName::Readiness;
    let unready = match unready.as_result() {
        Ok(_) if !is_current => return name.unknown("this kubelet has not been heard on its Pods"),
        Ok(unready) => unready,
        Err(reason) => return name.unknown(reason),
    };
    let is_awaited =
        |it: &&Unready| tolerated.ready_pods.contains(&it.uid) && !tolerated.doomed_pods.contains(&it.pod);
    let awaited: Vec<_> = unready.iter().filter(is_awaited).collect();
    match &awaited[..] {
        [] => name.passed("each Pod that was Ready, and should still run, is Ready"),
        [only] => name.unknown(format!("{} {}", only.pod, only.why)),
        [first, more @ ..] => name.unknown(format!("{} {}, and {} more", first.pod, first.why, more.len())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_ready_counts_only_with_this_kubelets_probes() {
        let probes = vec![("main".to_owned(), 2)];
        let pod = Pod { uid: "u".into(), is_ready: true, readiness_probes: probes, ..Pod::default() };
        let passed = |count| Reading::Seen([(("u".to_owned(), "main".to_owned()), count)].into());
        let unread = Reading::Unknown("403".into());
        let is_ready = |pod: &Pod, successes: &Reading<_>| Unready::of(pod, successes).is_none();
        assert!(is_ready(&pod, &passed(2)));
        assert!(!is_ready(&pod, &passed(1)));
        assert!(is_ready(
            &Pod { uid: "mirror".into(), static_uid: Some("u".into()), ..pod.clone() },
            &passed(2)
        ));
        assert!(!is_ready(&pod, &Reading::Seen(ProbeSuccesses::new())));
        assert!(!is_ready(&pod, &unread));
        assert!(!is_ready(&Pod { is_ready: false, ..pod.clone() }, &passed(2)));
        assert!(is_ready(&Pod { readiness_probes: Vec::new(), ..pod }, &unread));
    }
}
