# shellcheck shell=bash
# etcd, the API server, the controller manager and the scheduler, in the hub's network namespace.

credentials() { # USER GROUP: a kubeconfig on standard output
  hub "$BIN/kubeadm" kubeconfig user --config "$RUN/kubeadm.yaml" --client-name "$1" --org "$2" 2>>"$RUN/kubeadm.log"
}

make_certificates() {
  local api=kubeadm.k8s.io/v1beta4
  (($(minor kubeadm version -o short) >= 31)) || api=kubeadm.k8s.io/v1beta3
  cat >"$RUN/kubeadm.yaml" <<YAML
apiVersion: $api
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $NET.1}
nodeRegistration: {name: control-plane, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: $api
kind: ClusterConfiguration
kubernetesVersion: $("$BIN/kubeadm" version -o short | grep -o '^v[0-9.]*')
certificatesDir: $RUN/pki
apiServer: {certSANs: [127.0.0.1]}
YAML
  hub "$BIN/kubeadm" init phase certs all --config "$RUN/kubeadm.yaml" >>"$RUN/kubeadm.log" 2>&1 ||
    die "kubeadm made no certificates: $(tail -n 5 "$RUN/kubeadm.log")"
  credentials admin system:masters >"$RUN/hub.conf"
  sed "s|https://$NET.1:6443|https://127.0.0.1:$PORT|" "$RUN/hub.conf" >"$KUBECONFIG"
}

start_control_plane() {
  local pki=$RUN/pki in=(ip netns exec "$HUB")
  ip netns add "$HUB"
  # A bridge without an address of its own takes a port's, which changes when that node is replaced.
  hub sh -ec "ip link set lo up; ip link add br0 address 02:00:00:00:01:00 type bridge
    ip addr add $NET.1/24 dev br0; ip link set br0 up"
  make_certificates

  daemon etcd "${in[@]}" "$BIN/etcd" --data-dir "$RUN/etcd" --unsafe-no-fsync
  daemon apiserver "${in[@]}" "$BIN/kube-apiserver" --etcd-servers http://127.0.0.1:2379 \
    --advertise-address "$NET.1" --service-cluster-ip-range 10.96.0.0/12 --allow-privileged \
    --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --client-ca-file "$pki/ca.crt" \
    --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
    --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" \
    --kubelet-client-key "$pki/apiserver-kubelet-client.key" \
    --feature-gates "${LAB_API_GATES:-}" \
    --kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$pki/sa.pub" --service-account-signing-key-file "$pki/sa.key"
  daemon api-socket "${in[@]}" socat "UNIX-LISTEN:$RUN/api.sock,fork,backlog=1024" "TCP:$NET.1:6443,nodelay"
  daemon api-door socat "TCP-LISTEN:$PORT,bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=1024" "UNIX-CONNECT:$RUN/api.sock"
  await "the API server" kubectl get --raw /readyz
  # For polling, where each kubectl would cost a start and a handshake. Only root can use the socket.
  daemon api-admin "$BIN/kubectl" proxy --unix-socket "$RUN/admin.sock"
  kubectl create clusterrolebinding apiserver-to-kubelet --clusterrole system:kubelet-api-admin \
    --user kube-apiserver-kubelet-client >/dev/null
  daemon controllers "${in[@]}" "$BIN/kube-controller-manager" --kubeconfig "$RUN/hub.conf" --leader-elect=false \
    --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/sa.key" \
    --cluster-signing-cert-file "$pki/ca.crt" --cluster-signing-key-file "$pki/ca.key"
  daemon scheduler "${in[@]}" "$BIN/kube-scheduler" --kubeconfig "$RUN/hub.conf" --leader-elect=false
  kubectl create service clusterip kube-dns --namespace kube-system --clusterip 10.96.0.10 --tcp 53 >/dev/null
  await "the default service account" kubectl get serviceaccount default
}

stop_control_plane() {
  local name
  for name in api-admin api-door api-socket scheduler controllers apiserver etcd; do stop "$name"; done
  ip netns del "$HUB" 2>/dev/null || true
}
