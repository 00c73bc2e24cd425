# shellcheck shell=sh
# Tells if systemd will not speak to this Pod about the kubelet's unit. It changes nothing.

read -r kubelet_unit <"$IN/unit"
if ! read_unit "$kubelet_unit" 2>/dev/null; then
  systemctl status --lines=0 "$kubelet_unit" 2>&1 | emit systemd-refusal # `show` keeps a denial to itself
  [ "$(getenforce 2>/dev/null)" != Enforcing ] || emit selinux "$(id -Z)"
fi
