# shellcheck shell=sh
# Unpacks a case from stdin into /case and starts a kubelet with these arguments.
# Exits with 0 once it has come through every stage that can refuse a configuration, and with 1 if it exits.
systemctl stop case 2>/dev/null
rm -rf /case /var/lib/kubelet/*_manager_state
mkdir /case && tar -C /case -x || exit 2
address=$(grep -o -e '--node-ip=[0-9.]*' /var/lib/kubelet/kubeadm-flags.env)
: >/case/log
systemd-run --quiet --unit=case --collect --nice="$(nice)" -p KillSignal=SIGKILL \
  -p StandardOutput=append:/case/log -p StandardError=append:/case/log \
  /opt/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf "$address" "$@" || exit 2
pid=$(systemctl show case --property MainPID --value)
for _ in $(seq 1200); do
  [ -d "/proc/$pid" ] || exit 1
  # The plugin manager starts after the container manager, whose checks are the last.
  grep -q 'Starting Kubelet Plugin Manager' /case/log && exit 0
  sleep 0.1
done
exit 2
