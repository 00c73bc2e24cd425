# shellcheck shell=sh
# Writes an operation's ending into the journal, frees the node, and clears away what is no longer needed.
# shellcheck disable=SC2154 # variables pass between the parts of a script

read -r wanted amend <"$IN/request"
lock || exit 1
read_current
[ "$current" = "$wanted" ] || exit 0 # somebody else has closed it, and gone on
load "$current" || exit 1
has verdict || {
  echo "operation $id has no verdict" >&2
  exit 1
}

if ! has closed || [ "$amend" = yes ]; then
  cat "$IN/journal.json" >"$op/journal.part" && sync "$op/journal.part" &&
    [ "$(hash_of "$op/journal.part")" = "$(hash_of "$IN/journal.json")" ] &&
    mv -f "$op/journal.part" "$op/journal.json" && sync "$op" && mark closed || exit 1
fi

remove_guard_unit
systemctl stop --no-block "$guard_unit" 2>/dev/null
systemctl reset-failed "$guard_unit" 2>/dev/null
drop_spares
for folder in "$state"/operations/*; do
  [ "$folder" = "$op" ] || rm -rf "$folder"
done
for copy in "$state"/files/*; do
  grep -qF "${copy##*/}" "$op/journal.json"
  [ $? != 1 ] || rm -f "$copy"
done
exit 0
