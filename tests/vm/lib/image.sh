# shellcheck shell=bash
# The machine's disk. It is made once, and stays cached in $VM until its recipe changes.

PACKAGES=linux-image-cloud-amd64,systemd,systemd-sysv,udev,dbus,kmod,e2fsprogs,openssh-server,containerd,runc
PACKAGES+=,containernetworking-plugins,iptables,iproute2,procps,socat,curl,debootstrap
PACKAGES+=,selinux-basics,selinux-policy-default,auditd,etcd-server
ROOT=$VM/root

install_tools() {
  hash qemu-system-x86_64 qemu-img mmdebstrap mke2fs ssh jq 2>/dev/null && return
  local tools=(qemu-system-x86 qemu-utils mmdebstrap e2fsprogs openssh-client jq)
  hash apt-get 2>/dev/null || die "install ${tools[*]} first"
  apt-get update -qq >&2
  # A qemu-utils from backports keeps the release's emulator from being installed.
  tools+=("qemu-utils=$(LC_ALL=C apt-cache policy qemu-system-x86 | awk '/Candidate:/ {print $2}')")
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --allow-downgrades "${tools[@]}" >&2
}

install_debian() {
  [[ ! -d $VM/debian || $(<"$VM/packages") != "$PACKAGES" ]] || return 0
  rm -rf "$VM"/debian{,.part}
  mmdebstrap --variant=minbase --include="$PACKAGES" trixie "$VM/debian.part" >"$VM/mmdebstrap.log" 2>&1 ||
    die "mmdebstrap failed; see $VM/mmdebstrap.log"
  echo "$PACKAGES" >"$VM/packages"
  mv "$VM/debian.part" "$VM/debian"
}

# Under the names that kubeadm asks for. conda-forge's etcd is too old for kubeadm's flags and probes.
make_control_plane_images() { # VERSION
  local program file
  for program in kube-apiserver kube-controller-manager kube-scheduler etcd; do
    rm -rf "$RUN/image"
    file=$BIN/$program
    [[ $program != etcd ]] || file=$ROOT/usr/bin/etcd
    install -D "$file" "$RUN/image/usr/bin/$program"
    for file in $(chroot "$ROOT" ldd /usr/bin/etcd | grep -o '/[^ ]*'); do # the others need only the loader
      install -D "$ROOT$file" "$RUN/image$file"
    done
    archive_image "$RUN/shared/images/$program.tar" "registry.k8s.io/$program:v$1"
  done
}

# Unpacked on this machine, where that takes seconds.
import_images() {
  mv "$RUN/shared/images" "$ROOT/images"
  # shellcheck disable=SC2016 # expanded inside the root
  unshare --mount --pid --net --fork sh -ec 'mount --bind "$0" "$0"; exec chroot "$0" sh -ec "$1"' "$ROOT" '
    mount -t proc proc /proc; mount -t tmpfs tmpfs /run
    printf "%s\\n" version=2 "disabled_plugins=[\"io.containerd.grpc.v1.cri\"]" >/run/config.toml
    containerd --config /run/config.toml &
    until ctr version; do kill -0 $!; sleep 0.2; done
    for image in /images/*.tar; do ctr -n k8s.io images import "$image"; done
    kill $!; wait' >"$VM/import.log" 2>&1 || die "the images were not imported; see $VM/import.log"
  rm -r "$ROOT/images"
}

fill_root() { # VERSION
  rm -rf "$ROOT" "$RUN/image" "$VM"/key{,.pub}
  cp -a "$VM/debian" "$ROOT"
  cp -r "$HERE/files/." "$ROOT"
  sed -i "s/VERSION/$1/" "$ROOT/etc/kubeadm.yaml"
  install -D -m 644 {"$LAB/node-files","$ROOT"}/usr/lib/systemd/system/kubelet.service
  install -D -m 644 {"$LAB/node-files","$ROOT"}/etc/systemd/system.conf.d/lab.conf
  install "$BIN"/{kubelet,kubeadm} "$ROOT/usr/bin/"
  ssh-keygen -q -t ed25519 -N '' -C vm -f "$VM/key"
  install -D -m 600 "$VM/key.pub" "$ROOT/root/.ssh/authorized_keys"
  systemctl_in_root enable systemd-networkd
  systemctl_in_root mask etcd.service apt-daily{,-upgrade}.timer e2scrub_reap.service fstrim.timer selinux-autorelabel-mark.service
  rm -f "$ROOT/.autorelabel"
  make_images
  make_control_plane_images "$1"
  import_images
  chroot "$ROOT" semodule --noreload --install /etc/selinux/kubeadm.cil
  chroot "$ROOT" setfiles -F /etc/selinux/default/contexts/files/file_contexts /
  # All that the lab would download, since the machine has no network.
  mkdir -p "$ROOT/var/tmp/kubelet-lab/bin"
  cp -a "$DIR/rootfs" "$ROOT/var/tmp/kubelet-lab/"
  cp -L "$BIN"/* "$ROOT/var/tmp/kubelet-lab/bin/"
}

systemctl_in_root() { chroot "$ROOT" systemctl --quiet --root=/ "$@" 2>>"$VM/systemctl.log"; }

kubernetes_version() { "$BIN/kubelet" --version | grep -oP 'v\K[0-9.]+'; }

make_plain_disk() {
  local version recipe
  install_packages
  install_tools
  install_kubernetes
  version=$(kubernetes_version)
  recipe=$({ echo "$version"; find "$HERE/files" "$HERE/lib/image.sh" -type f | sort | xargs -d '\n' cat; } | sha256sum)
  [[ ! -f $VM/plain.raw || $(<"$VM/recipe") != "$recipe" ]] || return 0
  say "making the disk"
  rm -f "$VM/plain.raw"
  install_rootfs
  install_debian
  fill_root "$version"
  mke2fs -q -F -t ext4 -E lazy_itable_init=0 -d "$ROOT" "$VM/plain.part" 10G >&2
  cp "$ROOT"/boot/vmlinuz-* "$VM/kernel"
  cp "$ROOT"/boot/initrd.img-* "$VM/initrd"
  rm -rf "$ROOT"
  echo "$recipe" >"$VM/recipe"
  mv "$VM/plain.part" "$VM/plain.raw"
}
