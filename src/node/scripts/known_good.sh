# shellcheck shell=sh
# Functions that try earlier versions of the kubelet's files, and put back what they found if that does not help.
# A list has one line per file: a hash or the word absent, then the path.
# shellcheck disable=SC2034,SC2154 # variables pass between the parts of a script

max_single_tries=6

each_line() { # LIST COMMAND...
  lines_left=$1 position=0
  shift
  while [ -n "$lines_left" ]; do
    entry=${lines_left%%"$newline"*} lines_left=${lines_left#*"$newline"} position=$((position + 1))
    hash=${entry%% *} path=${entry#* }
    "$@" || return 1
  done
}

list_candidate() { echo "$candidate $file"; }
list_restore_point() { echo "$restore_point $file"; }

# Earlier releases wrote no known-good list. Their journal has the hash of each verified revision.
list_verified_in_journal() {
  sed -nE 's/^ *"(path|sha256|verified)": "?([^"]*[^",])"?,?$/\1 \2/p' "$op/journal.json" | {
    verified='' pending=''
    while read -r key text; do
      case $key:$text in
        path:*) named=$text ;;
        sha256:*) pending="$pending$text $named$newline" ;;
        verified:true) verified=$pending$verified pending='' ;;
        verified:*) pending= ;;
      esac
    done
    printf %s "$verified"
  }
}

# Drop-ins and environment files that exist now. Those that the known-good list lacks were added since.
list_present() {
  {
    sed -n 's/^directory //p' "$good/list" | while IFS= read -r directory; do find "$directory/" -name '*.conf' ! -type d; done
    find "$units/$unit.d/" "/run/systemd/system/$unit.d/" -maxdepth 1 -name '*.conf'
    for match in $(systemctl show -p EnvironmentFiles "$unit" | sed -n 's/^[^=]*=\([^ ]*\*[^ ]*\) .*/\1/p'); do
      [ ! -f "$match" ] || echo "$match"
    done
  } 2>/dev/null | sed 's/^/absent /'
}

# The first line for a path wins.
list_known_good() {
  if [ "$(value verdict)" = confirmed ]; then
    if has return-replaced; then each_file list_restore_point; else each_file list_candidate; fi
  fi
  if [ -f "$good/list" ]; then
    grep -E '^(absent|[0-9a-f]{64}) ' "$good/list"
    list_present
  else
    list_verified_in_journal
  fi
  each_file list_restore_point
}

find_copy() {
  for copy in "$good/$hash" "$state/files/$hash"; do [ "$(hash_of "$copy")" != "$hash" ] || return 0; done
  return 1
}

note_if_edited() {
  name=$(readlink -f "${path%/*}/")/${path##*/}
  case $newline$compared in *"$newline$name$newline"*) return 0 ;; esac
  compared=$compared$name$newline
  # A link to /dev/null masks a unit on purpose.
  if [ -e "$path" ] && [ ! -f "$path" ] || [ "$(hash_of "$path")" = "$hash" ]; then return 0; fi
  if [ "$hash" != absent ] && ! find_copy; then
    echo "$path has changed, but its last-known-good copy is missing or damaged."
  else
    case $error in *"$path"*) edited=$entry$newline$edited ;; *) edited=$edited$entry$newline ;; esac
  fi
}

# Sets $edited to the files that differ from the last-known-good. A file that the error names comes first.
find_edited() {
  edited='' compared=''
  known=$(list_known_good)
  each_line "${known:+$known$newline}" note_if_edited
}

# Quotes, commas, the order and empty values make no difference.
settings_in() {
  grep -hsvE '^ *#' "$1" | tr -d "\"'," | grep -oiE "[a-z_-]*($settings)[^ ]*( +[^- ][^ ]*)?" | grep -v ':$' | sort
}

may_be_the_cause() {
  [ "$settings" != . ] || return 0
  copy=/dev/null
  [ "$hash" = absent ] || find_copy || return 1
  [ "$(settings_in "$path")" != "$(settings_in "$copy")" ]
}

max_pods_in() { grep -hsvE '^ *#' "$1" | sed -nE 's/.*(maxPods"?:|--max-pods[= ]) *([0-9]+).*/\2/p' | tail -n 1; }

# Whether a kubelet has given its Pods more CPU or memory since the last-known-good was verified.
has_more_room() {
  read_room
  # shellcheck disable=SC2046 # a list of numbers
  set -- $(cat "$good/room" 2>/dev/null)
  for amount in $room; do
    [ $# -gt 0 ] || return 1
    case $1:$amount in max:*) ;; *:max) return 0 ;; *) [ "$amount" -le "$1" ] || return 0 ;; esac
    shift
  done
  return 1
}

reservations_in() { grep -hsvE '^ *#' "$1" | grep -iE 'reserved|^ *"?(cpu|memory)"?:'; }

# A kubelet that starts with less room kills the Pods that no longer fit.
keeps_pods() {
  copy=/dev/null
  [ "$hash" = absent ] || find_copy || return 0
  running=$(grep -ohsE 'pod[0-9a-f_-]{32,36}' /proc/[0-9]*/cgroup | tr _ - | sort -u | wc -l)
  most=$(max_pods_in "$copy")
  if [ "$most" != "$(max_pods_in "$path")" ] && [ "$running" -gt "${most:-110}" ]; then
    echo "$path is not restored: its earlier version allows ${most:-110} Pods, and $running are running."
  elif [ "$running" -gt 0 ] && [ "$(reservations_in "$copy")" != "$(reservations_in "$path")" ] && has_more_room; then
    echo "$path is not restored: its earlier version reserves more than the last kubelet did, so running Pods could be killed."
  else
    return 0
  fi
  [ "$hash" = absent ] || echo "That version is $copy."
  return 1
}

# print_edited_keys FILE: the settings that differ from the last-known-good. Their values may be secret.
print_edited_keys() {
  [ "$hash" != absent ] && find_copy || return 0
  keys=$({ grep -svxFf "$copy" "$1"; grep -svxFf "$1" "$copy"; } |
    sed -nE 's/^ *"?([A-Za-z][A-Za-z0-9_.]{0,60})"?(: |:$|=).*/\1/p' | sort -u | head -n 20 | tr '\n' ' ')
  [ -z "$keys" ] || echo "  The edit changed: ${keys% }"
}

# The file that was found stays in its own directory under a second name, so putting it back needs no free space.
locate_held() {
  target=$path
  [ "$hash" = absent ] || target=$(readlink -f "$path") || target=$path
  held=${target%/*}/.kubeletcfg-recover-$$-$position
}

save_aside() {
  [ ! -e "$path" ] || { mkdir -p "$saved${path%/*}" && cp -pL "$path" "$saved$path" && flush "$saved$path" "$saved${path%/*}"; }
}

swap_in() {
  locate_held
  if [ -e "$target" ] || [ -L "$target" ]; then
    ln "$target" "$held" || return 1
  else
    mkdir -p "${target%/*}" && : >"$held.absent" || return 1
  fi
  if [ "$hash" = absent ]; then
    rm -f "$target"
  else
    find_copy && { cp -a "$target" "$held.new" 2>/dev/null || cp -p "$copy" "$held.new"; } &&
      cat "$copy" >"$held.new" && flush "$held.new" && mv -f "$held.new" "$target"
  fi && flush "${target%/*}/"
}

drop_held() {
  locate_held
  rm -f "$held" "$held.new" "$held.absent"
}

swap_back() {
  locate_held
  # shellcheck disable=SC3013 # dash, bash and busybox all have -ef
  if [ -e "$held.absent" ]; then
    rm -f "$target"
  elif [ -e "$held" ] || [ -L "$held" ] && ! [ "$held" -ef "$target" ]; then
    mv -f "$held" "$target"
  fi || { echo "$path could not be put back. The file that was found is $held."; return 0; }
  drop_held
  flush "${target%/*}/" 2>/dev/null || true
}

# systemd does not notice a file that has become older.
reload_for() { # LIST
  case $1 in */systemd/*) systemctl daemon-reload ;; esac
}

restart_kubelet() {
  systemctl reset-failed "$unit" 2>/dev/null
  since=$(date +%s.%N | cut -c1-17) is_new=yes
  start_refusal=$(systemctl restart --no-block "$unit" 2>&1) && start_refusal=
}

put_back_what_was_found() {
  [ -n "$trying" ] || return 0
  [ "$first_health" != exits ] || systemctl stop "$unit" 2>/dev/null
  each_line "$trying" swap_back
  reload_for "$trying"
  trying=
  restart_kubelet
}

print_try() {
  if [ "$hash" = absent ]; then echo "Trying without $path."; else echo "Trying the $1 of $path."; fi
}

print_kept() {
  if [ "$hash" = absent ]; then echo "$path is removed."; else echo "$path is restored."; fi
  [ -e "$saved$path" ] || return 0
  echo "  The file that was found is saved as $saved$path"
  print_edited_keys "$saved$path"
}

# Whether the last try brought the kubelet back. One that exited before and now runs is better, even if the API server is
# down too: on a control-plane node, this kubelet starts the API server.
has_helped() {
  case $first_health:$health:$cause in *:works:* | exits:troubled:network | exits:unknown:*) ;; *) false ;; esac
}

# Leaves the files of LIST in place only if they bring the kubelet back.
try_files() { # LIST WORDS
  each_line "$1" keeps_pods || return 1
  each_line "$1" print_try "$2"
  each_line "$1" save_aside || { echo "The files could not be saved in $saved, so they are not changed."; return 1; }
  # The kubelet must not start by itself on a part of the files.
  [ "$first_health" != exits ] || systemctl stop "$unit" 2>/dev/null
  trying=$1
  if each_line "$1" swap_in; then
    reload_for "$1"
    restart_kubelet
    if [ "$first_health" = exits ]; then watch_kubelet 30; else watch_kubelet 10; fi
    if has_helped; then
      trying=
      each_line "$1" drop_held
      echo 'The kubelet starts now, so that was the cause.'
      each_line "$1" print_kept
      return 0
    fi
    echo 'That did not help:'
    print_error
  fi
  put_back_what_was_found
  echo 'The files are back as they were found.'
  return 1
}

# One file at a time comes first, so that a good edit of another file stays.
try_known_good() { # LIST
  singles=$1 tries=0
  while [ -n "$singles" ] && [ "$tries" -lt "$max_single_tries" ]; do
    single=${singles%%"$newline"*}$newline singles=${singles#*"$newline"} tries=$((tries + 1))
    ! try_files "$single" last-known-good || return 0
  done
  [ "$tries" -gt 1 ] && try_files "$1" last-known-good
}
