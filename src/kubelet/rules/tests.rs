use super::*;

fn effective(minor: u16, fields: &str) -> Effective {
    crate::kubelet::tests::effective(minor, &format!("{fields}\n"), None, &[])
}

fn blamed(faults: &[Fault]) -> String {
    faults.iter().flat_map(|fault| &fault.path).map(FieldPath::to_string).collect::<Vec<_>>().join(" ")
}

/// Only what no recorded case shows: these versions cannot run on the lab.
#[test]
fn rules_of_the_newest_versions() {
    let cases = [
        (35, "cpuCFSQuotaPeriod: 50ms", "cpuCFSQuotaPeriod"),
        (36, "cpuCFSQuotaPeriod: 50ms", ""),
        (35, "imageMinimumGCAge: -1s", ""),
        (36, "imageMinimumGCAge: -1s", "imageMinimumGCAge"),
        (35, "featureGates: {MemoryManager: true}", ""),
        (36, "featureGates: {MemoryManager: true}", "featureGates[MemoryManager]"),
        (
            34,
            "featureGates: {GracefulNodeShutdownBasedOnPodPriority: true, ClusterTrustBundleProjection: true}",
            "",
        ),
        (
            35,
            "featureGates: {ClusterTrustBundleProjection: true}",
            "featureGates[ClusterTrustBundleProjection]",
        ),
        (35, "crashLoopBackOff: {maxContainerRestartPeriod: 30s}", ""),
        (35, "enableSystemLogQuery: true", "enableSystemLogQuery"),
        (36, "enableSystemLogQuery: true", ""),
        (36, "memoryReservationPolicy: TieredReservation", "memoryReservationPolicy"),
        (36, "tlsCurvePreferences: [29, 4588]", ""),
        (36, "tlsCurvePreferences: [7]", "tlsCurvePreferences"),
        (36, "showHiddenMetricsForVersion: '1.34'", "showHiddenMetricsForVersion"),
    ];
    for (minor, fields, expected) in cases {
        assert_eq!(
            blamed(&effective(minor, fields).exits(&NodeFacts::default())),
            expected,
            "1.{minor}: {fields}"
        );
    }
}

#[test]
fn a_newer_kubelet_may_know_more_names() {
    let exits = |fields| blamed(&effective(40, fields).exits(&NodeFacts::default()));
    assert_eq!(
        exits(
            "featureGates: {NextYear: true}\ncpuManagerPolicy: elastic\nevictionHard: {hugepages.available: 5%}"
        ),
        ""
    );
    assert_eq!(exits("cpuManagerPolicy: Static\nmaxPods: -1"), "maxPods cpuManagerPolicy");
}

#[test]
fn some_rules_need_the_node() {
    let node = NodeFacts {
        cpus: Some(2),
        memory_bytes: Some(1 << 30),
        ephemeral_storage_bytes: Some(1000),
        cgroup_version: Some(2),
        has_swap: Some(false),
    };
    let cases = [
        ("kubeReserved: {cpu: '1', memory: 900Mi}\nsystemReserved: {cpu: '1', memory: 24Mi}", node, ""),
        ("systemReserved: {cpu: 2001m, memory: 925Mi}", node, "systemReserved[cpu] systemReserved[memory]"),
        ("kubeReserved: {ephemeral-storage: '901'}", node, "kubeReserved[ephemeral-storage]"),
        ("kubeReserved: {ephemeral-storage: '901'}\nlocalStorageCapacityIsolation: false", node, ""),
        ("evictionHard: {memory.available: 2Gi}", node, "evictionHard[memory.available]"),
        ("reservedSystemCPUs: 0-2", node, "reservedSystemCPUs"),
        ("", NodeFacts { has_swap: Some(true), ..node }, "failSwapOn"),
        ("", NodeFacts { cgroup_version: Some(1), ..node }, "failCgroupV1"),
    ];
    for (fields, node, expected) in cases {
        let effective = effective(35, fields);
        assert_eq!(blamed(&effective.exits(&node)), expected, "{fields}");
        assert_eq!(effective.exits(&NodeFacts::default()), [], "{fields}");
    }
}
