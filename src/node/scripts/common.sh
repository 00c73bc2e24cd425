# shellcheck shell=sh
# Functions for all scripts that work on an operation. The caller sets $state.
#
# An operation's progress is a set of marks. A mark is a symlink whose target is its value. Creating one
# is atomic, fails if it exists, and needs no free block. The mark named verdict decides the outcome.
#
# An operation replaces a list of files, and may reset checkpoints. Call functions that use $file through each_file.
# shellcheck disable=SC2034,SC2154 # variables pass between the parts of a script

PATH=${PATH:-}${PATH:+:}/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C
export PATH LC_ALL
umask 077
newline='
'

lock() { exec 9<"$state" && flock 9; }
unlock() { exec 9<&-; }
short_sleep() { sleep 0.1 2>/dev/null || sleep 1; }
read_uptime() { read -r uptime _ </proc/uptime && uptime_seconds=${uptime%.*}; }

# Flushes only these paths to the disk. Without -d, the sync of uutils flushes every file system, and
# so waits for any busy or hung volume. Other versions use fsync without -d, which is safer for a directory.
flush() { # PATH...
  [ -n "${flush_option:-}" ] || case $(sync --version 2>&1) in
    *GNU* | *BusyBox*) flush_option=-- ;;
    *) flush_option=-d ;;
  esac
  sync "$flush_option" "$@"
}

hash_of() { # FILE
  if [ ! -e "$1" ]; then
    echo absent
  elif sum=$(sha256sum <"$1"); then
    echo "${sum%% *}"
  else
    echo unreadable
  fi
}

read_current() {
  current=
  [ ! -f "$state/current" ] || read -r current <"$state/current"
}

# Sets $files to one line per file: the hashes of the original, the candidate and the restore point, then the path.
read_terms() { # DIRECTORY
  files='' list=$1/files
  if [ -e "$list" ]; then
    read -r unit restarts guard_restores confirm_timeout lifetime units <"$1/terms" || return 1
  else # formats 1 and 2 keep one file in terms and path, and any others in steps
    read -r unit found candidate restore_point restarts guard_restores confirm_timeout lifetime units <"$1/terms" &&
      files="$found $candidate $restore_point $(cat "$1/path")$newline" list=$1/steps || return 1
  fi
  [ ! -e "$list" ] || while IFS= read -r line; do files=$files$line$newline; done <"$list"
}

load() { # ID
  id=$1 op=$state/operations/$1 guard_unit=kubeletcfg-guard-$1.service
  read_terms "$op" && read -r staged_boot <"$op/boot" && read -r boot </proc/sys/kernel/random/boot_id
}

# Stops at the first file for which the command fails, and leaves $file set to that.
each_file() { # COMMAND...
  remaining=$files number=0
  while [ -n "$remaining" ]; do
    file=${remaining%%"$newline"*} remaining=${remaining#*"$newline"} number=$((number + 1))
    found=${file%% *} file=${file#* }
    candidate=${file%% *} file=${file#* }
    restore_point=${file%% *} file=${file#* }
    "$@" || return 1
  done
}

holds_found() { [ "$(hash_of "$file")" = "$found" ]; }
holds_candidate() { [ "$(hash_of "$file")" = "$candidate" ]; }
holds_restore_point() { [ "$(hash_of "$file")" = "$restore_point" ]; }

has() { [ -L "$op/marks/$1" ]; }
value() { ! has "$1" || readlink "$op/marks/$1"; }

mark() { # NAME [VALUE]: an existing mark keeps its value
  has "$1" || ln -s "${2:-yes}" "$op/marks/$1" || has "$1" || mark_from_reserve "$@" || return 1
  flush "$op/marks"
}

# If no inode is free, this renames a link that staging reserved, or deletes one to free an inode.
mark_from_reserve() { # NAME [VALUE]
  if [ -L "$op/reserve/${2:-$1}" ]; then
    mv -n "$op/reserve/${2:-$1}" "$op/marks/$1"
  else
    free_an_inode && ln -s "${2:-yes}" "$op/marks/$1"
  fi
  has "$1"
}

free_an_inode() {
  set -- "$op"/reserve/room-*
  rm "$1"
}

# A kubelet must not stay down because a mark could not be written.
note() { mark "$@" || true; }

replace_note() { # NAME VALUE
  [ "$(value "$1")" = "$2" ] || { rm -f "$op/marks/$1" && note "$@"; }
}

claim() { # VERDICT: the first claim wins, and $verdict holds the winner
  mark verdict "$1" && verdict=$(value verdict)
}

# Whether the operation has not changed the node yet.
untouched() {
  ! has started || { ! has trial-replaced && each_file holds_found; }
}

copy_is_intact() { # HASH
  [ "$1" = absent ] || [ "$(hash_of "$state/files/$1")" = "$1" ]
}

# Copies, syncs and verifies the file, and only then renames it into place.
install_file() { # SOURCE DESTINATION
  cat "$1" >"$2.part" && flush "$2.part" &&
    [ "$(hash_of "$2.part")" = "$(hash_of "$1")" ] &&
    mv -f "$2.part" "$2"
}

# A spare is a copy in the file's own directory, so that a rename installs it even on a full disk.
locate() { # ROLE
  target=$(readlink -f "$file") || target=$file
  spare=${target%/*}/.kubeletcfg-$id-$1-$number
}

make_spare() { # ROLE HASH
  locate "$1"
  if [ "$2" = absent ] || [ "$(hash_of "$spare")" = "$2" ]; then return 0; fi
  rm -f "$spare.part" || return 1
  if [ -e "$target" ]; then
    cp -a "$target" "$spare.part" || return 1 # keeps the owner, mode and SELinux label
  else
    touch "$spare.part" && chmod 600 "$spare.part" || return 1
  fi
  # A candidate with a secret is for its owner alone. A restore point keeps the mode that the file had.
  if [ "$1" = candidate ] && [ -e "$op/private-$number" ]; then chmod go= "$spare.part" || return 1; fi
  cat "$state/files/$2" >"$spare.part" &&
    [ "$(hash_of "$spare.part")" = "$2" ] &&
    mv -f "$spare.part" "$spare"
}

drop_spares_of_file() {
  locate any
  rm -f "${target%/*}/.kubeletcfg-$id"-* || true
}

drop_spares() { each_file drop_spares_of_file; }

put() { # ROLE HASH
  make_spare "$1" "$2" || return 1
  if [ "$2" = absent ]; then
    rm -f "$target" || return 1
  else
    flush "$spare" && mv -f "$spare" "$target" || return 1
  fi
  flush "${target%/*}/"
}

restore_point_is_intact() {
  locate restore
  copy_is_intact "$restore_point" || [ "$(hash_of "$spare")" = "$restore_point" ]
}

# A manual edit may be based on the candidate, so it must not block a restore. After a confirmation, or after
# a kubelet has started with the restore point, only `recover --even-if-confirmed` replaces an edit.
may_be_replaced() {
  [ "$on_disk" = "$candidate" ] || [ "${even_if_confirmed:-}" = yes ] ||
    { ! has return-stopped && [ "$(value verdict)" != confirmed ]; }
}

# Saves a manual edit without overwriting an earlier one. A hard link needs no free space.
keep_edit() {
  case $on_disk in "$candidate" | absent) return 0 ;; esac
  kept=$state/edited-$id-$number version=1
  while [ -e "$kept" ] && [ "$(hash_of "$kept")" != "$on_disk" ]; do
    version=$((version + 1))
    kept=$state/edited-$id-$number.$version
  done
  locate restore
  [ -e "$kept" ] || ln "$target" "$kept" 2>/dev/null || { free_an_inode; install_file "$file" "$kept"; } || return 1
  flush "$kept" "$state" && echo "Someone has edited $file. Their version is saved as $kept."
}

can_be_put_back() {
  on_disk=$(hash_of "$file")
  if [ "$on_disk" = "$restore_point" ]; then
    return 0
  elif ! may_be_replaced; then
    obstacle=foreign-edit
  elif ! restore_point_is_intact; then
    obstacle=damaged-copy
  fi
  [ -z "$obstacle" ]
}

put_one_back() {
  can_be_put_back || return 1
  if [ "$on_disk" = "$restore_point" ]; then
    locate restore
    flush "${target%/*}/" || true # the process that renamed it may have died before the flush
  elif ! keep_edit || ! put restore "$restore_point"; then
    obstacle=unwritable
    return 1
  fi
}

# Restores the files, or sets $obstacle. No file is restored unless all of them can be.
put_back() {
  obstacle=
  each_file can_be_put_back && each_file put_one_back
  if [ -n "$obstacle" ]; then
    replace_note obstacle "$obstacle"
    return 1
  fi
  note return-replaced
}

read_unit() { # UNIT
  invocation='' main_pid=0 unit_state='' sub_state='' job='' needs_reload='' upheld=''
  automatic_restarts='' unit_result='' restart_policy=''
  properties=$(systemctl show -p InvocationID -p MainPID -p ActiveState -p SubState -p Job -p NeedDaemonReload \
    -p UpheldBy -p NRestarts -p Result -p Restart "$1") || return 1
  [ -n "$properties" ] || return 1 # if access is denied, systemctl succeeds with no output
  # Split in the shell: a here-document would need free space in /tmp.
  set -f
  for property in $properties; do
    case $property in
      InvocationID=*) invocation=${property#*=} ;;
      MainPID=*) main_pid=${property#*=} ;;
      ActiveState=*) unit_state=${property#*=} ;;
      SubState=*) sub_state=${property#*=} ;;
      Job=[1-9]*) job=${property#*=} ;;
      UpheldBy=?*) upheld=yes ;;
      NRestarts=*) automatic_restarts=${property#*=} ;;
      Result=*) unit_result=${property#*=} ;;
      Restart=*) restart_policy=${property#*=} ;;
      NeedDaemonReload=*) needs_reload=${property#*=} ;;
    esac
  done
  set +f
  invocation=${invocation:-pid-$main_pid} # systemd has given invocations an ID only since version 232
}

# Call read_unit first. systemd counts its own restarts from version 235, and a requested start resets
# the count. It does not count those for Upholds=.
was_started_on_request() { [ "$automatic_restarts" = 0 ] && [ -z "$upheld" ]; }

# Stopping the kubelet also stops the units that depend on it, and a plain start does not start them again.
note_dependents() {
  dependents=
  for dependent in $(systemctl show -p RequiredBy -p BoundBy -p ConsistsOf "$unit"); do
    dependent=${dependent#*=}
    [ -z "$dependent" ] || ! systemctl is-active --quiet -- "$dependent" || dependents="$dependents $dependent"
  done
  [ -z "$dependents" ] || note dependents "${dependents# }"
}

# The kubelet must be stopped, or it could write a checkpoint again.
drop_checkpoints() {
  [ ! -s "$op/checkpoints" ] || while read -r checkpoint <&8; do
    rm -f "$checkpoint" && flush "${checkpoint%/*}/"
  done 8<"$op/checkpoints"
  return 0
}

# Heartbeat times are whole seconds. Waiting for the next second separates the new kubelet's from the old one's.
# systemd starts a unit with UpheldBy= again as soon as it stops, so such a kubelet is paused during the wait.
stop_kubelet() { # [MARK]
  read_unit "$unit"
  [ "$needs_reload" != yes ] || { systemctl daemon-reload; read_unit "$unit"; } # the plan was made from the unit's files
  note_dependents
  if [ -n "$upheld" ]; then systemctl kill --kill-who=main --signal=STOP "$unit"; else systemctl stop "$unit"; fi
  drop_checkpoints
  stopped_at=$(date +%s)
  while [ "$(date +%s)" = "$stopped_at" ]; do short_sleep; done
  stopped_at=$(date +%s)
  if [ -n "$upheld" ]; then
    systemctl kill --kill-who=main --signal=KILL "$unit"
    systemctl stop "$unit"
  fi
  [ $# = 0 ] || note "$1" "$stopped_at"
}

start_kubelet() {
  systemctl reset-failed "$unit" 2>/dev/null
  systemctl start --no-block "$unit" || return 1
  for dependent in $(value dependents); do systemctl start --no-block -- "$dependent" || true; done
}

remove_guard_unit() {
  rm -f "$units/multi-user.target.wants/$guard_unit" "$units/$guard_unit" "$units/.$guard_unit"
}

# Call this when the operation's guard has nothing left to do.
retire_guard() {
  ! has verdict || drop_spares
  remove_guard_unit
  # If systemd loaded the link at a boot or a reload, it keeps listing the unit until the next reload.
  case $(systemctl show -p WantedBy "$guard_unit") in WantedBy=?*) systemctl daemon-reload ;; esac
}

# Sets $room to the CPU weight and the memory limit of all Pods, as the last kubelet set them from its reservations.
read_room() {
  room=
  for limit in cpu.weight cpu/cpu.shares memory.max memory/memory.limit_in_bytes; do
    for pods in "/sys/fs/cgroup/${limit%"${limit#*/}"}"kubepods.slice "/sys/fs/cgroup/${limit%"${limit#*/}"}"kubepods; do
      ! { read -r amount <"$pods/${limit#*/}"; } 2>/dev/null || room="$room $amount"
    done
  done
}
