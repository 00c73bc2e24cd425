# shellcheck shell=bash
# The smoke suite's cases. `selinux` and `power_cut` share a boot.

# shellcheck disable=SC2034 # for the caller
CASES=(audit selinux power_cut lab control_plane)
CONFIG=/var/lib/kubelet/config.yaml

need_worker() { running apiserver || { down; up worker; }; }
reference() { echo "maxPods: $1" >"$RUN/reference.yaml"; }
config_label() { on_vm "ls -lZ $CONFIG | cut -d' ' -f1-5"; }
config_file() { on_vm sha256sum "$CONFIG" && config_label; }
control_plane_processes() { on_vm "pgrep -x 'etcd|kube-apiserver'"; }
our_state() { on_vm "[ ! -e /var/lib/kubeletcfg ] || find /var/lib/kubeletcfg"; }
guard_units() { on_vm "find /etc/systemd/system -name '*kubeletcfg*'"; }

takes_a_change() {
  local label
  label=$(config_label)
  plugin 0 '.nodes[0].change.ok' doctor
  reference 50
  plugin 0 "$(outcome applied)" apply -f reference.yaml "$NODE" "${TRIAL[@]}"
  expect "the kubelet runs with the change" 50 active_max_pods
  expect "the file keeps its mode, owner and label" "$label" config_label
  expect "no guard is left" '' guard_units
}

case_control_plane() {
  local processes
  down
  up control-plane
  await "its mirror Pod" kubectl get pod kube-apiserver-vm -n kube-system
  expect "the API server is a static Pod" file kubectl get pod kube-apiserver-vm -n kube-system \
    -o 'jsonpath={.metadata.annotations.kubernetes\.io/config\.source}'
  processes=$(control_plane_processes)
  takes_a_change
  expect "etcd and the API server ran throughout" "$processes" control_plane_processes
}

# Compiled on this machine, where that takes seconds.
load_our_policy_module() {
  mkdir -p "$RUN"/policy/{upper,work,root}
  cp "$HERE/files/etc/selinux/kubeadm.cil" "$HERE/../../docs/examples/kubeletcfg.cil" "$RUN/policy/upper/"
  # shellcheck disable=SC2016 # expanded by the new shell
  (cd "$RUN/policy" && unshare --mount sh -ec 'mount -t overlay overlay -o "lowerdir=$0,upperdir=upper,workdir=work" root
    chroot root semodule --noreload --install /kubeadm.cil /kubeletcfg.cil' "$VM/debian")
  cat "$RUN"/policy/upper/etc/selinux/default/policy/policy.* | on_vm 'cat >/etc/selinux/default/policy/policy.*; load_policy'
}

case_selinux() {
  local state cause='contains("SELinux is enforcing, and the Pod runs as system_u:system_r:spc_t")'
  need_worker
  expect "cgroup v2 on ext4" $'cgroup2\next4' on_vm 'findmnt -no FSTYPE /sys/fs/cgroup; findmnt -no FSTYPE -T /var/lib'
  on_vm setenforce 1
  state=$(our_state)
  plugin 0 ".nodes[0] | .files.ok and (.change.reason | $cause)" doctor
  reference 50
  plugin 1 "$(outcome refused) and (.nodes[0].reason | $cause)" apply -f reference.yaml "$NODE" "${TRIAL[@]}"
  expect "nothing was staged" "$state" our_state

  load_our_policy_module
  takes_a_change
  expect "SELinux enforces" Enforcing on_vm getenforce
  on_vm setenforce 0
}

case_power_cut() {
  local file before
  need_worker
  file=$(config_file)
  before=$(active_max_pods)
  reference 60
  start_plugin apply -f reference.yaml "$NODE" "${TRIAL[@]}" --verify-command 'touch in-trial; sleep 3600'
  await "the trial" test -e "$RUN/in-trial" -o -e "$RUN/code"
  expect "the kubelet runs with the change" 60 active_max_pods
  say "cutting the power"
  power_off
  stop plugin
  power_on
  expect "the file system was not shut down" 1 on_vm 'dmesg | grep -c "EXT4-fs (vda): recovery complete"'
  await "the node" node_is_up
  expect "the file is as it was" "$file" config_file
  expect "the kubelet runs without the change" "$before" active_max_pods
  expect "it is this boot's first" 1 on_vm 'journalctl -b -u kubelet | grep -c "Started kubelet.service"'
  plugin 3 "$(outcome rolled_back)" resume "$NODE" --soak 5s
  expect "no guard is left" '' guard_units
}

node_memory() { # FIGURE: in mebibytes, as the kubelet last saw it
  kubectl get --raw "/api/v1/nodes/$NODE/proxy/stats/summary?only_cpu_and_memory=true" | jq -e ".node.memory.$1 / 1048576 | floor"
}
has_reached() { (($(node_memory "$1") >= $2)); } # FIGURE MEBIBYTES

use_memory() { # FIGURE HOW MEBIBYTES: returns once the kubelet has seen it
  local before
  before=$(node_memory "$1")
  on_vm "cat >/use-memory; truncate -s $3M /cached; sh /use-memory $2 $3 </cached" <"$LAB/use-memory"
  await "$1 to grow" has_reached "$1" $((before + $3 * 95 / 100))
}

# Leaves the node's memory in $RUN/NAME.json: first without --files, then with it.
audit_memory() { # NAME
  local flag
  for flag in '' --files; do
    plugin '[01]' '.nodes[0].memory.neededBytes' audit ${flag:+"$flag"}
    jq -c '.nodes[0].memory' "$RUN/report.json" | tee -a "$RUN/$1.json" >&2
  done
}

both_audits() { # JQ_CONDITION: of the three measurements
  jq -n --slurpfile idle "$RUN/idle.json" --slurpfile cached "$RUN/cached.json" --slurpfile loaded "$RUN/loaded.json" \
    "[\$idle, \$cached, \$loaded] | transpose | map({idle: .[0], cached: .[1], loaded: .[2]} | $1) == [true, true]"
}

# Here /proc/meminfo and the root cgroup are the node's own, which they are not in the lab.
case_audit() {
  local unused='any(.findings[]; .code == "memcg-notification-unused")'
  down
  up worker
  expect "cgroup v2" cgroup2 on_vm findmnt -no FSTYPE /sys/fs/cgroup
  on_vm "printf '%s\n' 'systemReserved: {memory: 256Mi}' 'kernelMemcgNotification: true' >>$CONFIG; systemctl restart kubelet"
  await "the boot to be over" on_vm "awk '{exit \$1 < 200}' /proc/uptime" # until then a fit is unknown
  await "the kubelet's figures" node_memory rssBytes
  audit_memory idle
  use_memory workingSetBytes cache 400
  audit_memory cached
  use_memory rssBytes hold 512
  audit_memory loaded
  expect "the page cache leaves the verdict as it was" true both_audits \
    '.idle.verdict == .cached.verdict and .idle.verdict != "short" and .idle.verdict != "unknown"'
  expect "the need follows the service within 10%" true both_audits \
    '(.loaded.neededBytes - .cached.neededBytes) / 1048576 - 512 | fabs <= 51'
  expect "the reservation is then short" true both_audits '.loaded.verdict == "short"'
  plugin 1 "$unused" audit
  plugin 0 "$(outcome applied)" apply --set kernelMemcgNotification=false "$NODE" "${TRIAL[@]}"
  plugin '[01]' ".nodes[0].memory.reservedBytes and ($unused | not)" audit
  down
}

# With swap on, as on many a contributor's machine.
case_lab() {
  local lab="LAB_BINARIES=/var/tmp/kubelet-lab/bin LAB_PATIENCE=$LAB_PATIENCE lab/lab"
  NODE=node-1
  down
  up plain
  tar -C "$HERE/.." -c lab | on_vm 'tar -x; fallocate -l 16M /swap; chmod 600 /swap; mkswap -q /swap; swapon /swap'
  favour_etcd
  say "lab up"
  on_vm "$lab up 1; systemd-run -q socat TCP-LISTEN:6443,fork TCP:127.0.0.1:16443" >/dev/null
  take_kubeconfig /var/tmp/kubelet-lab/run/kubeconfig
  expect "its node has cgroup v2" cgroup2 on_vm "$lab sh node-1 findmnt -no FSTYPE /sys/fs/cgroup"
  reference 50
  plugin 0 "$(outcome applied)" apply -f reference.yaml "$NODE" "${TRIAL[@]}"
  expect "the kubelet runs with the change" 50 active_max_pods
  on_vm "$lab down"
  await "the lab's cgroups to go" on_vm 'test ! -e /sys/fs/cgroup/system.slice/kubelet-lab-16443.scope'
  power_off
}
