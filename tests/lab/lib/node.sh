# shellcheck shell=bash
# A node's life. Its root is an overlay: its own disk, over what all nodes share, over Debian.

# These would act on the kernel, which the nodes share with the machine, or only cost time.
MASKED_UNITS=(systemd-{sysctl,binfmt,modules-load,pstore}.service proc-sys-fs-binfmt_misc.automount
  sys-kernel-{config,debug,tracing}.mount getty.target apt-daily{,-upgrade}.timer fstrim.timer e2scrub_reap.service)

nodes() { [[ ! -d $RUN/seeds ]] || find "$RUN/seeds" -mindepth 1 -maxdepth 1 -printf '%f\n' | sort -V; }
node_address() { echo "$NET.$((10 + ${1#node-}))"; }

prepare_nodes() {
  install -D "$BIN/kubelet" "$RUN/shared/usr/bin/kubelet"
  {
    hub "$BIN/kubeadm" config print init-defaults --component-configs KubeletConfiguration 2>/dev/null |
      sed -n '/^apiVersion: kubelet.config/,$p' | grep -v -e '^resolvConf:' -e '^rotateCertificates:'
    echo 'resolvConf: /etc/resolv.conf'
    has_cgroup_v2 || (($(minor kubelet --version) < 35)) || echo 'failCgroupV1: false'
  } >"$RUN/kubelet-config.yaml"
}

seed_node() { # NODE: writes what its disk holds when new
  local node=$1 root=$RUN/seeds/$1 n=${1#node-} class=worker-small unit
  ((n % 2 == 0)) || class=worker-large
  mkdir -p "$root"/etc/{kubernetes/{manifests,pki},systemd/system/multi-user.target.wants}
  cp -r "$HERE/node-files/." "$root"
  cp "$RUN/pki/ca.crt" "$root/etc/kubernetes/pki/"
  (umask 077; credentials "system:node:$node" system:nodes >"$root/etc/kubernetes/kubelet.conf")
  put "$root/var/lib/kubelet/config.yaml" <"$RUN/kubelet-config.yaml"
  put "$root/var/lib/kubelet/kubeadm-flags.env" \
    <<<"KUBELET_KUBEADM_ARGS=\"--node-ip=$(node_address "$node") --node-labels=example.com/class=$class\""
  ln -s /usr/lib/systemd/system/kubelet.service "$root/etc/systemd/system/multi-user.target.wants/"
  for unit in "${MASKED_UNITS[@]}"; do ln -s /dev/null "$root/etc/systemd/system/$unit"; done
  echo "$node" >"$root/etc/hostname"
  echo "127.0.0.1 localhost $node" >"$root/etc/hosts"
  tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
  put "$root/etc/cni/net.d/10-lab.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "lab",
 "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "dataDir": "/run/cni", "subnet": "10.244.$n.0/24"}}]}
JSON
}

create_node() { # NODE
  local node=$1 home=$RUN/$1
  mkdir -p "$home"
  mount -t tmpfs -o size=1g tmpfs "$home"
  mkdir "$home"/{work,root,containerd}
  cp -a "$RUN/seeds/$node" "$home/disk"
  ip netns add "$HUB-$node"
  hub ip link add "$node" type veth peer name eth0 address "$(printf '02:00:00:00:00:%02x' "${node#node-}")" \
    netns "$HUB-$node"
  hub ip link set "$node" master br0 up
  ip netns exec "$HUB-$node" sh -ec "ip link set lo up; ip addr add $(node_address "$node")/24 dev eth0; ip link set eth0 up"
  boot "$node"
}

remove_node() { # NODE
  power_off "$1"
  hub ip link del "$1" 2>/dev/null || true
  ip netns del "$HUB-$1" 2>/dev/null || true
  ! mountpoint -q "$RUN/$1" || umount -l "$RUN/$1"
}

boot() { # NODE
  local parent file
  while read -r parent; do
    mkdir -p "$parent/$HUB-$1"
    for file in cpuset.cpus cpuset.mems; do
      [[ $parent != /sys/fs/cgroup/cpuset* ]] || cat "$parent/$file" >"$parent/$HUB-$1/$file"
    done
  done <"$RUN/cgroups"
  # Only process 1 joins: with cgroup v2, a process that its systemd cannot see would keep controllers from it.
  # shellcheck disable=SC2016 # expanded by the new shell, which is the process that joins
  daemon "$1" nsenter --net="/run/netns/$HUB-$1" unshare --mount --pid --uts --ipc --fork --kill-child \
    bash -ec 'while read -r parent; do echo $$ >"$parent/$1/cgroup.procs"; done <"$0"; exec unshare --cgroup "${@:2}"' \
    "$RUN/cgroups" "$HUB-$1" "$HERE/node-init" "$RUN/$1" "$RUN/shared:$DIR/rootfs" "${CONTROLLERS[@]}"
}

# With cgroup v1, a process that runc had frozen for a moment dies only once it is thawed.
remove_cgroups() { # PARENT NODE
  local freezer
  freezer=$(grep -m 1 '^/sys/fs/cgroup/freezer' "$RUN/cgroups") && [[ -d $freezer/$HUB-$2 ]] &&
    find "$freezer/$HUB-$2" -name freezer.state -exec sh -c 'echo THAWED >"$1"' sh {} \;
  find "$1/$HUB-$2" -depth -type d -exec rmdir {} +
}

power_off() { # NODE
  local parent
  stop "$1"
  while read -r parent; do
    [[ ! -d $parent/$HUB-$1 ]] || await "$1 to stop" remove_cgroups "$parent" "$1"
  done <"$RUN/cgroups"
}

node_sh() { # NODE CMD...
  local pid init
  running "$1" || die "$1 is off"
  read -r pid _ <"$RUN/$1.pid"
  read -r init _ <"/proc/$pid/task/$pid/children" || [[ -n $init ]] || die "$1 is still booting"
  # Until then its mount namespace still shows this machine's files.
  [[ $(<"/proc/$init/comm") == systemd ]] || die "$1 is still booting"
  nsenter -t "$init" -m -p -u -i -n env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin "${@:2}"
}

node_usable() { # NODE
  local node
  node=$(api "/api/v1/nodes/$1") && [[ $node == *KubeletReady* && $node != *'"taints"'* ]] &&
    api "/api/v1/nodes/$1/proxy/healthz"
}

# A new disk, network and Node object undo whatever was done to the old ones.
reset_node() { # NODE
  remove_node "$1"
  {
    api "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=$1" --request DELETE
    kubectl delete pods --all-namespaces --field-selector "spec.nodeName=$1" --force --wait=false 2>&1
    kubectl delete --ignore-not-found --wait=false --namespace kube-node-lease "node/$1" "lease/$1" "csinode/$1" 2>&1
  } >/dev/null || die "could not remove $1 from the cluster"
  create_node "$1"
  node_boots "$1"
  await "$1" node_usable "$1"
}

node_boots() { # NODE: waits without kubectl, which would take the processor from the node
  await "the kubelet of $1" test -f "$RUN/$1/disk/var/lib/kubelet/cpu_manager_state"
}
