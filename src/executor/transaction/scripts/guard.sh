# shellcheck shell=sh
# The guard: carries out one operation, and takes it back unless somebody confirms it.
# systemd runs `guard boot ID`, which the kubelet waits for, then `guard watch ID`.
# It may be killed at any step: each looks at the marks and goes on from there.
# shellcheck disable=SC2034,SC2154 # variables pass between the parts of a script

# Takes the operation back, if it may. The lock is held.
give_up() { # REASON
  if untouched; then
    claim void
  elif [ "$guard_restores" = yes ]; then
    claim "restore-$1"
  fi
}

call_off() { # OBSTACLE
  note obstacle "$1"
  claim void
}

replace_file() {
  on_disk=$(hash_of "$file")
  if has started && [ "$on_disk" = "$candidate" ]; then
    locate candidate
    sync "${target%/*}/"
  elif [ "$on_disk" != "$found" ]; then
    if has started; then give_up failed; else call_off foreign-edit; fi
    return
  elif ! copy_is_whole "$candidate" || ! copy_is_whole "$restore_point"; then
    call_off damaged-copy
    return
  else
    tick
    mark started "$uptime_seconds" || return 1
    if [ "$candidate" != "$found" ] && ! put candidate "$candidate"; then
      untouched && call_off unwritable
      return
    fi
  fi
  mark trial-replaced
}

# Sets $alive. Before the kubelet has a process, a start that is still under way counts.
look_at_kubelet() {
  alive=yes
  if [ "$watched_pid" != 0 ] && [ -d "/proc/$watched_pid" ]; then return 0; fi
  read_unit "$unit" || return 0
  if [ -n "$watched" ] && [ "$invocation" != "$watched" ]; then
    alive=no
  elif [ "$main_pid" != 0 ]; then
    watched=$invocation watched_pid=$main_pid
    note trial-invocation "$watched"
  elif [ -n "$watched" ]; then
    alive=no
  else
    case $sub_state:$job in auto-restart*:* | failed: | dead:) alive=no ;; esac
  fi
}

# Waits for a verdict, or for a reason to give up.
watch_trial() {
  watched=$(value trial-invocation) watched_pid=0 started=$(value started) reason=
  tick
  began=$uptime
  while ! has verdict; do
    look_at_kubelet
    tick
    read -r checked_in <"$op/check-in" || checked_in=$started
    if [ "$alive" = no ]; then
      reason=exited
    elif [ $((uptime_seconds - checked_in)) -gt "$patience" ]; then
      reason=silence
    elif [ $((uptime_seconds - started)) -gt "$lifetime" ]; then
      reason=deadline
    fi
    [ -z "$reason" ] || return 0
    nap
  done
}

keep_log() {
  since=$(value trial-stopped)
  # Beside --since, --lines would give the first lines.
  timeout 5 journalctl --quiet --no-pager --output=cat "--unit=$unit" "--since=@${since:-0}" 2>/dev/null |
    tail -n 30 >"$op/kubelet.log" || true
}

run_trial() {
  if [ "$restarts" = yes ] && ! has trial-invocation && ! has trial-exited; then
    has trial-stopped || stop_kubelet trial-stopped
    has verdict || start_kubelet
  fi
  watch_trial
  [ -n "$reason" ] || return 0
  if [ "$reason" = exited ]; then
    if [ "$(systemctl is-system-running)" = stopping ]; then
      reason=boot
    else
      note trial-exited "$began-$uptime"
    fi
  fi
  lock || return 1
  give_up "$reason" || return 1
  unlock
}

run_return() {
  if ! has return-stopped; then
    lock || return 1
    put_back
    unlock
    if [ -n "$obstacle" ]; then
      keep_log
      # systemd does not bring back a kubelet that we have stopped and not started.
      if has drill-stopped || { ! has trial-invocation && ! has trial-exited; }; then start_kubelet; fi
      return 0
    fi
    stop_kubelet return-stopped
  fi
  [ -f "$op/kubelet.log" ] || keep_log
  start_kubelet
}

# After a boot, the kubelet starts on whatever this leaves.
at_boot() {
  [ "$boot" != "$staged_boot" ] || return 0
  lock || return 1
  has verdict || give_up boot || return 1
  case $(value verdict) in
    restore-* | manual)
      if ! has return-stopped && put_back && read_unit "$unit" && [ "$main_pid" = 0 ]; then
        note return-stopped "$(date +%s)"
      fi
      ;;
  esac
}

watch() {
  if [ "$boot" = "$staged_boot" ]; then
    lock || return 1
    has verdict || has trial-replaced || replace_file || return 1
    unlock
    has verdict || ! has trial-replaced || run_trial || return 1
  fi
  case $(value verdict) in
    restore-*) run_return || return 1 ;;
    manual) [ "$boot" != "$staged_boot" ] || return 0 ;; # stay enabled, in case of a boot halfway
    '') keep_log ;;
  esac
  mark guard-done
  remove_guard_unit
}

state=${0%/operations/*}
load "$2" || exit 1
read_current
if [ "$current" != "$id" ] || has closed || has guard-done; then
  remove_guard_unit
  exit 0
fi
case $1 in
  boot) at_boot ;;
  watch) watch ;;
esac
