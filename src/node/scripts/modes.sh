# shellcheck shell=sh
# Sends the mode and the owner of files, from a Pod in the host's process namespace. It writes nothing.
# The input modes has the kubelet's process ID, and then one path in each line.
{
  read -r pid
  while IFS= read -r path; do
    place=$path hops=0
    # The kernel would take an absolute link from the Pod's root instead.
    while [ -L "/proc/$pid/root$place" ] && [ "$hops" -lt 40 ]; do
      target=$(readlink "/proc/$pid/root$place")
      case $target in /*) place=$target ;; *) place=${place%/*}/$target ;; esac
      hops=$((hops + 1))
    done
    [ -f "/proc/$pid/root$place" ] && mode=$(stat -c '%a %u' "/proc/$pid/root$place") && emit mode "$mode $path"
  done
} <"$IN/modes"
true
