# shellcheck shell=bash
# Where the nodes' cgroups go. $RUN/cgroups lists their parents, one for each hierarchy.

has_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

CONTROLLERS=() # of cgroup v1
has_cgroup_v2 || CONTROLLERS=(cpu cpuacct cpuset memory devices freezer blkio pids systemd unified)

need_cgroups() {
  if has_cgroup_v2; then
    [[ -d /run/systemd/system ]] || die "with cgroup v2 it needs systemd, which gives it a cgroup; see tests/vm"
  else
    [[ -d /sys/fs/cgroup/unified ]] || die "needs cgroup v2, or the hybrid layout of cgroup v1"
  fi
}

own_cgroup() { # CONTROLLER: the directory of this process's cgroup
  local name=$1
  case $1 in systemd) name=name=systemd ;; unified) name= ;; esac
  echo "/sys/fs/cgroup/$1$(awk -F: -v name="$name" '$2 == name {print $3}' /proc/self/cgroup)"
}

# A cgroup v2 that holds a process cannot pass controllers on, so the caller's will not do.
delegate_scope() {
  local pid scope=/sys/fs/cgroup/system.slice/$HUB.scope
  daemon scope systemd-run --scope --collect --slice system --unit "$HUB" -p Delegate=yes -p TasksMax=infinity sleep infinity
  read -r pid _ <"$RUN/scope.pid"
  await "a cgroup from systemd" grep -qx sleep "/proc/$pid/comm"
  mkdir "$scope/keeper"
  echo "$pid" >"$scope/keeper/cgroup.procs"
  sed 's/[^ ]\+/+&/g' "$scope/cgroup.controllers" >"$scope/cgroup.subtree_control"
  echo "$scope"
}

prepare_cgroups() {
  local controller
  {
    if has_cgroup_v2; then delegate_scope; fi
    for controller in "${CONTROLLERS[@]}"; do own_cgroup "$controller"; done
  } >"$RUN/cgroups"
}
