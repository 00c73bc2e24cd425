# shellcheck shell=bash
# Two ways to make the machine a node. Each sets $NODE.

# Ready is stored, so only a Lease of this boot tells of this kubelet.
node_is_up() {
  local renewed
  renewed=$(kubectl --request-timeout 20s get lease "$NODE" -n kube-node-lease -o 'jsonpath={.spec.renewTime}') &&
    (($(date -d "$renewed" +%s) > $(<"$RUN/booted"))) &&
    kubectl wait --for condition=Ready "node/$NODE" --timeout 0 && kubectl get --raw "/api/v1/nodes/$NODE/proxy/healthz"
}

take_kubeconfig() { # PATH
  on_vm cat "$1" | sed "s|server: .*|server: https://127.0.0.1:$GUEST_API_PORT|" >"$KUBECONFIG"
}

make_certificates() {
  local pki=$RUN/pki
  "$BIN/kubeadm" init phase certs all --cert-dir "$pki" --apiserver-advertise-address 10.0.2.100 \
    --apiserver-cert-extra-sans 127.0.0.1 --kubernetes-version "$(kubernetes_version)" >"$RUN/kubeadm.log" 2>&1
  "$BIN/kubeadm" init phase kubeconfig all --cert-dir "$pki" --apiserver-advertise-address 10.0.2.100 --node-name "$NODE" \
    --kubeconfig-dir "$RUN" --kubernetes-version "$(kubernetes_version)" >>"$RUN/kubeadm.log" 2>&1
  sed "s|server: .*|server: https://127.0.0.1:$HOST_API_PORT|" "$RUN/super-admin.conf" >"$KUBECONFIG"
}

# It proxies to no loopback address, so it runs in a namespace with no route out, which has the node's address.
start_api_server() {
  local pki=$RUN/pki in=(ip netns exec "$HUB-vm")
  ip netns add "$HUB-vm"
  "${in[@]}" sh -ec 'ip link set lo up; ip addr add 10.0.2.15/32 dev lo'
  daemon kubelet-door socat "UNIX-LISTEN:$RUN/kubelet.sock,fork" "TCP:127.0.0.1:$KUBELET_PORT,nodelay"
  daemon kubelet-socket "${in[@]}" socat "TCP-LISTEN:$KUBELET_PORT,fork,nodelay" "UNIX-CONNECT:$RUN/kubelet.sock"
  daemon api-socket "${in[@]}" socat "UNIX-LISTEN:$RUN/api.sock,fork" TCP:127.0.0.1:6443,nodelay
  daemon api-door socat "TCP-LISTEN:$HOST_API_PORT,bind=127.0.0.1,fork,reuseaddr,nodelay" "UNIX-CONNECT:$RUN/api.sock"
  daemon etcd "${in[@]}" "$BIN/etcd" --data-dir "$RUN/etcd" --unsafe-no-fsync
  daemon apiserver "${in[@]}" "$BIN/kube-apiserver" --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \
    --advertise-address 10.0.2.100 --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/12 \
    --allow-privileged --authorization-mode Node,RBAC --disable-admission-plugins TaintNodesByCondition \
    --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
    --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" \
    --kubelet-client-key "$pki/apiserver-kubelet-client.key" --kubelet-preferred-address-types InternalIP \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$pki/sa.pub" \
    --service-account-signing-key-file "$pki/sa.key"
}

# A request that timed out may still have made it.
create() { kubectl create "$@" || kubectl get "$1" "$2"; }

admit_pods_and_exec() {
  await "the API server" create serviceaccount default
  await "the API server's role" create clusterrolebinding apiserver-to-kubelet \
    --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client
}

# Its API server runs on this machine, where it is fast and outlasts a power cut.
become_worker() {
  local files=$RUN/worker
  NODE=worker
  make_certificates
  start_api_server
  admit_pods_and_exec
  install -D -m 600 "$RUN/kubelet.conf" "$files/etc/kubernetes/kubelet.conf"
  put "$files/etc/kubernetes/pki/ca.crt" <"$RUN/pki/ca.crt"
  put "$files/etc/default/kubelet" <<<"KUBELET_EXTRA_ARGS=--hostname-override=$NODE --housekeeping-interval=1m"
  put "$files/var/lib/kubelet/config.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
cgroupDriver: systemd
port: $KUBELET_PORT
YAML
  tar -C "$files" -c etc var |
    on_vm 'tar -C / --no-overwrite-dir -xm; restorecon -R /etc/kubernetes /var/lib/kubelet; systemctl enable -q --now kubelet; sync'
  await "the node" node_is_up
}

# On one emulated processor, an API server that starts leaves etcd too little time, and exits on its timeouts.
favour_etcd() {
  on_vm 'cat >/favour-etcd; systemd-run -q sh /favour-etcd' <<'SH'
echo 20000000 >/sys/kernel/debug/sched/base_slice_ns
until etcd=$(pgrep -x etcd); do sleep 3; done
renice -n -15 -p $(ls "/proc/$etcd/task")
cgroup=/sys/fs/cgroup$(cut -d: -f3 "/proc/$etcd/cgroup")
case $cgroup in *kubepods*) echo 5000 >"${cgroup%/*}/cpu.weight" ;; esac
SH
}

# For the static Pods' manifests: few probes, little garbage collection, and no work in the background.
SPARING='
s/failureThreshold: .*/failureThreshold: 1000/
s/periodSeconds: .*/periodSeconds: 40/
/^    image: /i\    env: [{name: GOGC, value: "1000"}]
/^    - etcd$/a\    - --unsafe-no-fsync\n    - --heartbeat-interval=1000\n    - --election-timeout=10000
/^    - kube-apiserver$/a\    - --watch-cache=false\n    - --etcd-count-metric-poll-period=0\n    - --enable-priority-and-fairness=false'

# An emulated processor cannot also carry the scheduler and the controller manager.
become_control_plane() {
  local init='kubeadm init phase' config='--config /etc/kubeadm.yaml'
  NODE=vm
  favour_etcd
  say "running kubeadm"
  on_vm "$init certs all $config; $init kubeconfig all $config; $init etcd local $config
    $init control-plane apiserver $config
    sed -i -f - /etc/kubernetes/manifests/*
    systemctl enable -q kubelet; $init kubelet-start $config" <<<"$SPARING" >"$RUN/kubeadm.log" 2>&1 || die "kubeadm failed; see $RUN/kubeadm.log"
  take_kubeconfig /etc/kubernetes/super-admin.conf
  admit_pods_and_exec
  await "the node" node_is_up
}
