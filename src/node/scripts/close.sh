# shellcheck shell=sh
# Writes an operation's result to the journal and unlocks the node.
# shellcheck disable=SC2154 # variables pass between the parts of a script

read -r wanted amend <"$IN/request"
lock || exit 1
read_current
[ "$current" = "$wanted" ] || exit 0 # another run has closed it and started a new operation
load "$current" || exit 1
has verdict || {
  echo "operation $id has no verdict" >&2
  exit 1
}

rm -rf "$op/reserve"
if ! has closed || [ "$amend" = yes ]; then
  install_file "$IN/journal.json" "$op/journal.json" && flush "$op" && mark closed || exit 1
fi

# Keeps a copy of every file that the verified kubelet started from, for `recover`. A file that has changed since gets none.
keep_known_good() {
  good=$state/known-good
  mkdir -p "$good" || return 1
  set --
  while IFS= read -r line; do
    hash=${line%% *} file=${line#* }
    case $hash in absent | directory) continue ;; esac
    [ -f "$good/$hash" ] || { cp -pL "$file" "$good/part" && [ "$(hash_of "$good/part")" = "$hash" ] &&
      mv -f "$good/part" "$good/$hash"; } || continue
    set -- "$@" "$good/$hash"
  done <"$IN/known-good"
  machine=
  [ ! -r /etc/machine-id ] || read -r machine </etc/machine-id
  echo "$(uname -n) $machine" >"$good/machine"
  read_room
  echo "$room" >"$good/room"
  cat "$IN/known-good" >"$good/list.part" && flush "$good/list.part" "$good/machine" "$@" &&
    mv -f "$good/list.part" "$good/list" && flush "$good" || return 1
  for copy in "$good"/*; do
    case " $* $good/list $good/machine $good/room " in *" $copy "*) ;; *) rm -f "$copy" ;; esac
  done
}

[ ! -s "$IN/known-good" ] || keep_known_good
