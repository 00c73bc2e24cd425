# shellcheck shell=sh
# Sends the journal, and the stored files that were asked for. It changes nothing.
# shellcheck disable=SC2154 # variables pass between the parts of a script

[ -d "$state" ] || exit 0
lock || exit 1
[ ! -f "$state/format" ] || emit format <"$state/format"
read_current
if [ -n "$current" ]; then
  printf %s "$current" | emit current
  op=$state/operations/$current
  [ ! -f "$op/journal.json" ] || emit journal <"$op/journal.json"
  ! has closed || echo yes | emit closed
fi
while read -r hash; do
  [ ! -f "$state/files/$hash" ] || head -c 1048576 "$state/files/$hash" | emit file
done <"$IN/files"
