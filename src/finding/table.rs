//! Every finding: its code, its severity, the facts that it needs, and what it means.
//!
//! The code is the row's name in kebab case. Users put codes in their settings, so never rename a row.

use super::{Description, Needs, Severity};

macro_rules! findings {
    ($($name:ident, $severity:ident, $needs:ident, $meaning:literal $(, cis $cis:literal)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, schemars::JsonSchema, clap::ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        pub enum Code {
            $($name),*
        }

        impl Code {
            pub fn row(self) -> Description {
                match self {
                    $(Self::$name => Description {
                        code: self,
                        severity: Severity::$severity,
                        needs: Needs::$needs,
                        meaning: concat!($meaning $(, " See CIS ", $cis, ".")?),
                        cis: None $(.or(Some($cis)))?,
                    }),*
                }
            }
        }
    };
}

findings! {
    // What a kubelet cannot load, or what the plugin cannot read.
    InvalidConfiguration, Fatal, Values, "The kubelet would exit, because it cannot load or does not accept a file, a flag or a value.";
    UnreadableFile, Fatal, Files, "The plugin cannot read a file or a part of it, so it does not know which values the file sets.";
    IgnoredSetting, Advice, Files, "The kubelet would start and ignore a setting, such as a misspelled field or a repeated key.";
    UnknownToPlugin, Advice, Values, "The kubelet may be newer than the plugin, and the plugin does not know this field, value or feature gate.";

    // How a value is written.
    OctalNumber, Harmful, Files, "A number starts with a zero, so YAML reads it as octal. For example, `maxPods: 050` means 40.";
    BlankValue, Harmful, Files, "A key of a reference has no value, so an apply would remove that field from the nodes.";
    ZeroMeansDefault, Advice, Files, "A file sets a field to zero, but the kubelet replaces zero with the default for that field.";
    SkippedDropIn, Advice, Files, "The kubelet skips a file in its drop-in directory, because the name does not end in `.conf`.";

    // Values that the kubelet accepts.
    WrongUnit, Harmful, Values, "An amount probably has the wrong unit. For example, `512m` of memory is half a byte, and `512Mi` was meant.";
    NoMemoryEviction, Harmful, Values, "There is no hard eviction threshold for memory, so the node can run out of memory before the kubelet evicts a Pod.";
    NoDiskEviction, Harmful, Values, "There is no hard eviction threshold for the space or the inodes of the node's disk. Setting one signal in `evictionHard` turns the defaults of the others off.";
    NoImageDiskEviction, Advice, Values, "There is no hard eviction threshold for the image filesystem. That matters if images are on a disk of their own.";
    SoftThresholdUnused, Advice, Values, "A soft eviction threshold is not above the hard one, so the hard one is always reached first.";
    MergeInDropIn, Advice, Values, "`mergeDefaultEvictionSettings` is set in a drop-in, where it has no effect.";
    DnsServerDropped, Harmful, Values, "An entry of `clusterDNS` is not an IP address, so the kubelet drops it and Pods do not use it.";
    UnusableDns, Harmful, Values, "`clusterDNS` names a broadcast or multicast address, or `clusterDomain` is not a DNS name.";
    MaxOpenFilesLow, Harmful, Values, "`maxOpenFiles` is below 1,024, so the kubelet can run out of file descriptors as Pods are added.";
    PodPidsLimitLow, Harmful, Values, "`podPidsLimit` is below 100. It counts threads too, so ordinary Pods and the plugin's debug Pod can fail.";
    SlowHeartbeats, Harmful, Values, "The kubelet's heartbeats are further apart than the node controller allows by default, so the Node turns NotReady. The safety gate for this finding is `channel-risk`.";
    UnknownCgroupDriver, Advice, Values, "`cgroupDriver` is neither `systemd` nor `cgroupfs`, and the kubelet treats it as `cgroupfs`.";
    AnonymousAccess, Harmful, Values, "The kubelet's API accepts requests without credentials.", cis "4.2.1";
    AlwaysAllow, Harmful, Values, "The kubelet's API allows every request that it has authenticated, including running commands in Pods.", cis "4.2.2";
    ReadOnlyPort, Harmful, Values, "The kubelet serves Pod specs and metrics on a port that has no authentication.", cis "4.2.4";

    // References and settings.
    EmptyReference, Advice, Files, "A reference names no field, so nothing would be compared.";
    UnresolvedValue, Advice, Files, "An installer's file sets a field to a value that only the installer knows, such as a template variable.";
    NotCompared, Advice, Files, "An installer's file has a setting that the plugin does not compare with the nodes.";
    DependsOnInstaller, Advice, Files, "The kubelet would exit with this file alone, but the installer may add the missing settings.";
    ComputedTooEarly, Advice, Files, "A computed value uses `maxPods` before a layer sets it, so the value changes again after an apply.";
    FailsOnSomeNodes, Advice, Files, "A computed value is invalid, or cannot be computed, for some machine sizes or labels.";
    ExpiredException, Advice, Files, "An entry of `exceptions` or `accept` has expired and no longer applies.";

    // The inputs of the next start.
    UnitCannotStart, Fatal, Host, "systemd needs something to start the kubelet's unit, such as a program, a file or another unit, and it is missing or has changed.";
    EnvironmentChanged, Fatal, Host, "An environment variable of the kubelet would have another value at the next start.";
    KubeletBinary, Fatal, Host, "The kubelet's binary is missing, cannot be run, or has been replaced by one that reports no version.";
    NodeNameChanged, Fatal, Host, "The kubelet would register under another name, and would no longer manage its Node.";
    NodeIpMissing, Harmful, Host, "No network interface has the address that `--node-ip` names.";
    Credentials, Fatal, Host, "The kubelet's kubeconfig, a certificate or a key is missing, damaged or expired, or does not belong to this node and cluster.";
    CertificateExpiresSoon, Harmful, Host, "A certificate of the kubelet expires within 30 days, and the kubelet does not rotate it.";
    MissingFile, Fatal, Host, "A file or a device that the kubelet opens at startup is missing or empty.";
    CredentialProvider, Fatal, Host, "The configuration or a program of an image credential provider is missing, invalid or has changed.";
    UnwritableDirectory, Fatal, Host, "The kubelet cannot write into one of its directories.";
    MalformedMount, Fatal, Host, "A line of the mount table is malformed, and the kubelet parses that table at startup.";
    CheckpointDamaged, Fatal, Host, "A checkpoint file of the kubelet is damaged.";
    CheckpointMismatch, Fatal, Host, "The checkpoint of the CPU or memory manager was written for another configuration.";
    SwapOn, Fatal, Host, "Swap is on, and `failSwapOn` is true.";
    KernelSettings, Fatal, Host, "`protectKernelDefaults` is true, and a kernel setting does not have the value that the kubelet requires.";
    ReservedCgroupMissing, Fatal, Host, "A reservation is enforced on a cgroup that does not exist or lacks a controller.";
    ReservedCpusOffline, Fatal, Host, "`reservedSystemCPUs` names CPUs that are not online.";
    KubeletUser, Fatal, Host, "A user named `kubelet` exists, and the kubelet cannot get a valid ID range for user namespaces from it.";
    RuntimeSocket, Fatal, Host, "The socket of the container runtime is missing.";
    CgroupDriverConflict, Fatal, Host, "The kubelet uses the `cgroupfs` driver and the container runtime uses `systemd`, so no Pod can start.";
    CgroupDriverMismatch, Harmful, Host, "The kubelet uses the `systemd` driver and the container runtime uses `cgroupfs`, so containers run outside their Pod's cgroup.";
    DuplicateStaticPod, Harmful, Host, "Several files define the same static Pod. One of them is often a backup, and the kubelet may use it.";
    ReclaimAboveCapacity, Harmful, Host, "An eviction threshold and its `evictionMinimumReclaim` add up to the node's capacity or more, so an eviction would never end.";
    PodCidrTooSmall, Advice, Host, "`maxPods` is higher than the number of addresses in the node's `podCIDR`.";
    DnsWithoutService, Advice, Host, "No Service has an address that `clusterDNS` names.";

    // After a reboot.
    UnitNotEnabled, Fatal, Host, "Nothing starts the kubelet's unit at boot.";
    SwapAtBoot, Fatal, Host, "A reboot turns swap on, and `failSwapOn` is true.";
    KernelSettingsAtBoot, Fatal, Host, "`protectKernelDefaults` is true, and no sysctl file sets the values that the kubelet requires after a reboot.";
    RuntimeAtBoot, Fatal, Host, "The container runtime would not start at boot, or would not serve the kubelet.";
    SandboxImageMissing, Harmful, Host, "The container runtime names a sandbox image that is not on the node.";
    GracefulShutdownOff, Advice, Host, "systemd-logind allows less time than the kubelet's shutdown grace period, so graceful shutdown is off.";

    // After an upgrade.
    VersionSkew, Harmful, Node, "The kubelet's version is not supported with the version of the API server.";
    DeprecatedFlags, Advice, Host, "The kubelet is started with flags that a later version may remove.";
    UpgradeChangesValue, Advice, Host, "In the target version, a field gets another value, or its value gets another meaning.";

    // What `audit` finds in the running values. Some of it is true of every default cluster.
    NoClientCa, Advice, Running, "The kubelet has no client CA, so it cannot verify the API server's certificate.", cis "4.2.3";
    NoStreamingTimeout, Advice, Running, "`streamingConnectionIdleTimeout` is 0, so idle connections are never closed.", cis "4.2.5";
    NoIptablesChains, Advice, Running, "`makeIPTablesUtilChains` is off, so the kubelet does not create its firewall chains.", cis "4.2.6";
    NoClientRotation, Advice, Running, "The kubelet does not rotate its client certificate.", cis "4.2.10";
    NoServingRotation, Advice, Running, "The feature gate `RotateKubeletServerCertificate` is off.", cis "4.2.11";
    WeakTlsCiphers, Advice, Running, "`tlsCipherSuites` lists a cipher suite that uses RC4, 3DES or CBC.", cis "4.2.12";
    NoPidLimit, Advice, Running, "Neither `podPidsLimit` nor a `pid.available` threshold is set, so one Pod can use up the node's process IDs.", cis "4.2.13";
    NoMemoryReservation, Advice, Running, "No memory is reserved for the system, so Pods may request almost all of the machine's memory.";
    ImageGcLate, Advice, Running, "Image garbage collection starts less than 5 percentage points before disk pressure does, so the kubelet may evict Pods first.";
    ImageGcOff, Advice, Running, "`imageGCHighThresholdPercent` is 100 and there is no `imageMaximumGCAge`, so only disk pressure removes unused images.";
    ImageAgeTooLong, Advice, Running, "`imageMaximumGCAge` is over 30 days. The age starts again at each restart of the kubelet, so images may never reach it.";
    SoftEvictionWithoutGrace, Advice, Running, "`evictionMaxPodGracePeriod` is 0, so a soft eviction gives a Pod no time to stop.";
    LargeMinimumReclaim, Advice, Running, "`evictionMinimumReclaim` is 10% of a resource or more, so pressure and evictions last until that much more is free.";
    ReservedMemoryEnforced, Advice, Running, "A memory reservation is enforced as a limit, so the kernel kills system daemons or the runtime when they reach it.";
    PodsNotEnforced, Advice, Running, "`enforceNodeAllocatable` does not have `pods`, so reservations affect only scheduling.";
    HugePagesHideMemory, Advice, Running, "Before 1.37 the kubelet counts huge pages as available memory, so the node can run out before it crosses its threshold.";
    MemcgNotificationUnused, Advice, Running, "`kernelMemcgNotification` is on, but it has no effect with cgroup v2.";
    CgroupVersionsMixed, Advice, Running, "A class has nodes with cgroup v1 and with v2. With v2, the OOM kill of one process kills its whole container.";
    Outlier, Advice, Running, "A node runs with another value than the other nodes of its class.";
    NextVersionBlocked, Advice, Running, "Something would stop the upgrade to the next minor version, such as a removed feature gate or flag.";
    NodeUnderPressure, Harmful, Running, "The Node reports memory, disk or PID pressure now.";

    // What `audit` measures.
    MemoryReservationShort, Harmful, Usage, "The system uses more memory than the reservation and the eviction threshold together, so the node can run out before its Pods reach the allocatable amount.";
    MemoryReservationTight, Advice, Usage, "The system uses more memory than is reserved, or would on a full node, so evictions can start before Pods reach the allocatable amount.";
    MemoryReservationGenerous, Advice, Usage, "In a sample of 24 hours or more, the reservation was over twice what a full node needs, and over 1Gi more.";
    SystemCacheLarge, Advice, Usage, "The system's working set is larger than its reservation, but its anonymous memory is not. Active page cache or a tmpfs is the likely cause.";
    SoftMemoryThresholdLate, Advice, Usage, "The Pods' cgroup crosses the hard memory threshold before the node crosses the soft one, so the soft threshold has no effect.";
    CpuReservationShort, Advice, Usage, "The system uses more CPU than is reserved, and is confined to `reservedSystemCPUs` or waits for CPU.";
    ImageGcCannotFree, Advice, Usage, "Other data than images seems to fill the disk beyond `imageGCLowThresholdPercent`, so garbage collection cannot reach its goal.";
    InodesFillFirst, Advice, Usage, "A disk runs out of inodes before it runs out of space. Garbage collection ignores inodes, so only eviction reacts.";
    LogsCanFillDisk, Advice, Usage, "If the running containers fill their log files, the disk crosses its eviction threshold.";
    PodNearPidLimit, Harmful, Usage, "A Pod uses over 80% of `podPidsLimit`. At the limit it cannot start a thread or a process.";
    CertificateRotationFailing, Harmful, Usage, "A certificate that the kubelet rotates expires within 30 days, and attempts to renew it have failed.";
    CertificateNearExpiry, Advice, Usage, "A certificate that the kubelet rotates expires within 7 days. That is normal only if certificates are issued for a short time.";

    // What `audit --files` adds to the hazards.
    FileExposed, Harmful, Modes, "A user other than root can change a file of the kubelet, or read its credentials.", cis "4.1";
    FileReadable, Advice, Modes, "Every user on the node can read the kubelet's configuration or its unit.", cis "4.1";

    // What a change does.
    RestartEffects, Advice, Change, "A restart leaves containers running, cancels image pulls and pauses eviction.";
    DnsServersRemoved, Harmful, Change, "The change leaves no usable server in `clusterDNS`, or empties `clusterDomain`, so new Pods cannot resolve the names of Services.";
    TooFewPidsLeft, Harmful, Change, "The `pid` reservations leave fewer than 1,000 process IDs for all Pods together.";
    NewPodsOnly, Advice, Change, "Only new Pods and containers get a changed value.";
    IgnoredAfterRegistration, Advice, Change, "The kubelet uses a changed value only when it registers a new Node.";
    FeatureGateNotForecast, Advice, Change, "The forecast does not cover the effect of a feature gate on running Pods.";
    RotationOff, Advice, Change, "Without rotateCertificates, the kubelet loses access to the API server when its client certificate expires.";
    LogindFile, Advice, Change, "The kubelet may write /etc/systemd/logind.conf.d/99-kubelet.conf. A restore does not remove that file.";
    PodsKeepCpus, Advice, Change, "Some Pods stay on the node while the CPU or memory manager is reset, and keep their old assignments.";
    PendingStart, Advice, Change, "The change needs no restart, but the next restart will start another binary or use other flags.";
    WrittenToDropIn, Advice, Change, "The plugin's drop-in already sets some of the fields, so all of them are written there.";
    FlagNotMoved, Advice, Change, "`--migrate-flags` cannot move a flag into the configuration file.";
    UpgradeBlocked, Fatal, Change, "After `apply --kubelet-version`, that version would still exit, and the fix needs a decision.";
    RollbackDiffers, Advice, Change, "The node has changed since the revision that a rollback returns to, so the result may differ from that revision.";
    InstallerRewritesFile, Advice, Change, "The tool that set up the node writes this file again later, which undoes the change.";
    KubeadmRewritesFile, Advice, Change, "kubeadm writes the kubelet's file again at an upgrade, from a ConfigMap and from patches.";
}
