# shellcheck shell=sh
# Brings back a kubelet that does not work.
#
#   sh recover
#     Finds the cause. If files are the cause, it saves them aside and restores the last-known-good.
#     If that does not help, it puts back what it found. A change that was never verified is reverted.
#   sh recover [OPERATION] [--even-if-confirmed]
#     Reverts the last change, whatever the cause. It stops unless OPERATION is the last change on this node.
#
# It exits with 0 only if it saw the kubelet run and reach the API server.
# shellcheck disable=SC2034,SC2154 # variables pass between the parts of a script

# The runbook's script sets these from the cluster's record.
[ -n "${state:-}" ] || case $0 in */*) state=${0%/*} ;; *) state=. ;; esac
: "${unit:=kubelet.service}" "${node:=}" "${recorded:=}" "${unverified:=}"
: "${lint:=kubectl kubeletcfg lint -f -}" "${resume:=}"
good=$state/known-good op=$state/operations/none id='' trying='' start_refusal='' is_new=no

stop() {
  printf 'recover: %s\nNothing was changed.\n' "$1" >&2
  exit 1
}

print_restored() { echo "$file is restored."; }
has_spare() { holds_restore_point || make_spare restore "$restore_point"; }

# Sets $refusal if the last change cannot be reverted.
can_revert() {
  obstacle='' refusal=''
  each_file can_be_put_back || case $obstacle in
    foreign-edit) refusal="$file is neither the candidate of operation $id nor its restore point: someone has edited it.
To find out whether that edit is the cause, run this with no arguments. To save the edit and revert anyway, add --even-if-confirmed." ;;
    *) refusal="the restore point $state/files/$restore_point is missing or damaged." ;;
  esac
  [ -z "$refusal" ] || return 1
  if [ "$(value verdict)" = confirmed ] && [ "$even_if_confirmed" = no ]; then
    refusal="operation $id passed every check and was confirmed. To revert it anyway, add --even-if-confirmed."
  elif ! each_file has_spare; then
    refusal="cannot write to the directory of $file."
  fi
  [ -z "$refusal" ]
}

# Call can_revert first: the guard keeps running until this script is sure that it can restore the files.
revert() {
  claim manual || stop "could not write to $op/marks."
  systemctl stop "$guard_unit" 2>/dev/null
  if each_file holds_restore_point && has return-stopped && read_unit "$unit" && [ "$main_pid" != 0 ]; then
    echo "The restore point is already in place, and $unit has been started with it."
    since=$(date +%s)
  else
    put_back || { echo "recover: could not write $file ($obstacle). Fix that, and run this again." >&2; exit 1; }
    stop_kubelet return-stopped
    since=$stopped_at is_new=yes start_refusal=''
    start_kubelet
    each_file print_restored
  fi
  note guard-done
  retire_guard
  unlock
  watch_kubelet 30
}

revert_on_request() {
  [ -r "$state/current" ] || stop "cannot read $state/current. Run this as root, on a node that the plugin has changed."
  lock || stop "could not lock $state."
  read_current
  [ -z "$wanted" ] || [ "$wanted" = "$current" ] ||
    stop "the last change on this node is $current, not $wanted. This procedure is out of date."
  load "$current" || stop "the record of operation $current is damaged."
  if untouched; then
    claim void
    stop "operation $id did not change any file, so there is nothing to restore."
  fi
  can_revert || stop "$refusal"
  revert
}

# A machine image can contain the state directory of the node that it was made from.
is_inherited() {
  owner=$(sed -n 's/^  "node": "\([a-z0-9.-]*\)",$/\1/p' "$state/operations/$current/journal.json" 2>/dev/null)
  if [ -n "$node" ] && [ -n "$owner" ]; then
    [ "$owner" != "$node" ]
  else
    { read -r old_name old_id <"$good/machine"; } 2>/dev/null &&
      [ "$old_name" != "$(uname -n)" ] && [ "$old_id" != "$(cat /etc/machine-id 2>/dev/null)" ]
  fi
}

# Sets $no_history to the reason if this machine has none.
read_history() {
  read_current
  no_history=
  if [ -z "$current" ] && [ -n "$recorded" ]; then
    no_history='The recorded change was not made on this machine. The machine was replaced, or this is another node.'
  elif [ -z "$current" ]; then
    no_history='The plugin has never changed this machine.'
  elif is_inherited; then
    no_history="The history in $state belongs to another node."
  elif ! load "$current" 2>/dev/null; then
    no_history="The record of operation $current is damaged."
  fi
  [ -z "$no_history" ]
}

# systemd would start a kubelet that is down anyway, unless somebody stopped it or it has hit its start limit.
find_cause() {
  read_unit "$unit" || stop "systemd does not answer. Run this as root."
  allow_for_late_exits
  since=$(($(date +%s) - 2 * renewal_seconds))
  if [ "$main_pid" = 0 ]; then
    echo "The kubelet is not running. Starting $unit to see what it does."
    [ -n "$job" ] || restart_kubelet
    for dependent in $(value dependents); do has closed || systemctl start --no-block -- "$dependent"; done
  else
    echo "The kubelet is running. Watching $unit."
  fi
  watch_kubelet 10
  if [ "$health" = exits ] && [ "$needs_reload" = yes ]; then
    echo "The unit's files have changed since systemd loaded them. Reloading them."
    systemctl daemon-reload
    restart_kubelet
    watch_kubelet 10
  fi
}

# Whether the last change has restarted the kubelet, is still in place, and was never verified.
is_unverified() {
  [ "$restarts" = yes ] && [ "$(value verdict)" != confirmed ] && ! untouched && ! has return-stopped &&
    { ! has closed || [ "$id" = "$unverified" ]; } && { has return-replaced || ! each_file holds_restore_point; }
}

note_suspect() { ! may_be_the_cause || suspects=$suspects$entry$newline; }
# A running kubelet has not read a file that changed after its start.
note_edited_suspect() {
  changed_at=$(stat -Lc %Z "$path" 2>/dev/null)
  if [ "$health" = exits ] || [ "${changed_at:-0}" -le $(($(date +%s) - age)) ]; then note_suspect; fi
}

print_edited() {
  echo "$path differs from its last-known-good version, and is left as it is."
  print_edited_keys "$path"
  [ "$hash" = absent ] || ! find_copy || echo "  The last-known-good version is $copy"
}

# Whether reverting the last change could explain the cause. Sets $before to its restore point.
change_is_suspect() {
  before=$(each_file list_restore_point)$newline suspects=
  each_line "$before" note_suspect
  [ -n "$suspects" ]
}

# The marks tell the plugin that the last change is no longer in place.
note_if_reverted() {
  ! untouched && each_file holds_restore_point && ! each_file holds_candidate || return 0
  claim manual
  note return-replaced
  note return-stopped "${since%.*}"
  systemctl stop "$guard_unit" 2>/dev/null
  note guard-done
  retire_guard
}

recall_first_diagnosis() {
  health=$first_health error=$first_error is_own_error=$first_is_own
  name_cause
}

restore_files_at_fault() {
  first_health=$health first_error=$error first_is_own=${is_own_error:-}
  saved=$state/saved-$(date -u +%Y%m%d-%H%M%S)
  has verdict || ! untouched || claim void
  find_edited
  # A running kubelet could not start again without its runtime.
  if [ "$health" != exits ] && { [ "$cause" = runtime ] || [ -n "$(stopped_runtime)" ]; }; then
    each_line "$edited" print_edited
    return 1
  fi
  # A kubelet that exits has nothing to lose. But a runtime or a network can come back during a try, and take the credit.
  case $health:$cause in *:runtime | *:network | *:dependency) ;; exits:*) settings=. ;; esac
  suspects=
  each_line "$edited" note_edited_suspect
  if [ -n "$suspects" ] && try_known_good "$suspects"; then
    note_if_reverted
    return 0
  fi
  recall_first_diagnosis
  if [ "$restarts" = yes ] && each_file holds_candidate && ! each_file holds_restore_point &&
    [ -z "$(stopped_runtime)" ] && change_is_suspect; then
    checkpoints=$(sed 's/^/absent /' "$op/checkpoints" 2>/dev/null)
    if try_files "$before${checkpoints:+$checkpoints$newline}" "version before operation $id"; then
      note_if_reverted
      return 0
    fi
  fi
  recall_first_diagnosis
  rm -rf "$saved"
  each_line "$edited" print_edited
  return 1
}

environment_files() { systemctl show -p EnvironmentFiles "$unit" | sed -n 's/^[^=]*=\(.*\) (ignore.*/\1/p'; }

config_path() {
  {
    systemctl show -p ExecStart -p Environment "$unit"
    environment_files | while IFS= read -r path; do grep -hsv '^ *#' "$path"; done
  } | sed -nE "s/.*--config[= ]([^ \"';]+).*/\1/p" | tail -n 1
}

# Fails unless the error names a flag that one of the unit's files sets.
print_flag_source() {
  flag=$(printf '%s\n' "$error" | sed -nE 's/.*(unknown flag: |for \\?")(--[a-z0-9_-]+).*/\2/p')
  [ -n "$flag" ] || return 1
  { environment_files; systemctl show -p FragmentPath -p DropInPaths "$unit" | cut -d= -f2- | tr ' ' '\n'; } |
    while IFS= read -r path; do ! grep -qsE -e "^[^#]*$flag" "$path" || echo "$flag is set in $path."; done | grep .
}

print_next_step() {
  runtime=$(stopped_runtime)
  [ -z "$runtime" ] || echo "$runtime is not running. To start it: systemctl start $runtime"
  echo "$next_step"
  print_flag_source || case $cause in files | other)
    # The error may name a drop-in.
    config=$(printf '%s\n' "$error" | sed -nE 's|.*[" ](/[A-Za-z0-9_./-]+\.conf)[\\": ].*|\1|p')
    [ -f "$config" ] || config=$(config_path)
    [ -z "$config" ] || printf '%s\n' 'To check the file, run this on your own machine:' \
      "  ssh ${node:-NODE} sudo cat $config | $lint" ;;
  esac
  case $cause in runtime | network) ;; *) echo "After a repair, restart the kubelet: systemctl restart $unit" ;; esac
}

rescue() {
  read_history
  find_cause
  [ "$health" = works ] || print_diagnosis
  # The guard may have acted in the meantime.
  [ -n "$no_history" ] || { lock && read_history; } || stop "could not lock $state."
  if [ -n "$no_history" ]; then
    [ "$health" != works ] || return 0
    echo "$no_history There is no last-known-good to restore."
  elif is_unverified && case $cause in '' | unknown) ;; *) change_is_suspect ;; esac; then
    echo "Reverting operation $id, which was never verified."
    if can_revert; then
      revert
      return 0
    fi
    echo "It cannot be reverted: $refusal"
    is_refused=yes
  elif [ "$health" = works ]; then
    find_edited
    each_line "$edited" print_edited
    return 0
  elif restore_files_at_fault; then
    return 0
  fi
  echo 'No file was changed.'
  is_diagnosed=yes
}

wanted='' even_if_confirmed=no is_diagnosed=no is_refused=no
for argument in "$@"; do
  case $argument in
    --even-if-confirmed) even_if_confirmed=yes ;;
    -*) stop "usage: sh $0 [OPERATION] [--even-if-confirmed]" ;;
    *) wanted=$argument ;;
  esac
done

# A lost SSH connection must not end the script in the middle of a try.
trap '' HUP PIPE
trap 'put_back_what_was_found; exit 1' INT TERM
if [ $# = 0 ]; then rescue; else revert_on_request; fi

if [ "$health" = works ]; then
  echo 'The kubelet runs and reaches the API server. The node is not verified yet.'
else
  [ "$is_diagnosed" = yes ] || print_diagnosis
  print_next_step
fi
! is_inherited || owner=
echo "To check and record the node's state, run this on your own machine: ${resume:-kubectl kubeletcfg resume ${owner:-NODE}}"
[ "$health" = works ] && [ "$is_refused" = no ]
