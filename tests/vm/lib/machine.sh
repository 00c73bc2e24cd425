# shellcheck shell=bash
# The machine's life. Its only network is a few ports of 127.0.0.1.

say() { printf '%5d s  %s\n' "$SECONDS" "$*" >&2; }

on_vm() { # COMMAND: runs it under bash -e, the way in that needs no kubelet
  ssh -F /dev/null -i "$VM/key" -p "$SSH_PORT" -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none \
    -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR -o ConnectTimeout=120 \
    -o ControlMaster=auto -o ControlPath="$RUN/ssh" -o ControlPersist=yes \
    root@127.0.0.1 "set -e; $*"
}

power_on() {
  local forwards="hostfwd=tcp:127.0.0.1:$GUEST_API_PORT-:6443,hostfwd=tcp:127.0.0.1:$SSH_PORT-:22"
  forwards+=",hostfwd=tcp:127.0.0.1:$KUBELET_PORT-:$KUBELET_PORT"
  forwards+=",guestfwd=tcp:10.0.2.100:6443-cmd:socat - TCP:127.0.0.1:$HOST_API_PORT"
  date +%s >"$RUN/booted"
  say booting
  # Two emulated processors on a busy machine mostly wait for each other.
  daemon console qemu-system-x86_64 -accel tcg -cpu Westmere -smp 1 -m 4G -nodefaults -display none \
    -serial stdio -kernel "$VM/kernel" -initrd "$VM/initrd" \
    -append "root=/dev/vda ro console=ttyS0 quiet net.ifnames=0 mitigations=off init_on_alloc=0 norandmaps $(<"$RUN/kernel-arguments")" \
    -drive "file=$RUN/disk.qcow2,if=virtio" -device virtio-rng-pci -nic "user,model=virtio-net-pci,restrict=on,$forwards"
  await "the machine to boot" on_vm true
}

# What the guest has not written to its disk is lost.
power_off() {
  local pid
  running console || return 0
  read -r pid _ <"$RUN/console.pid"
  stop console
  await "QEMU to end" test ! -e "/proc/$pid/fd/1"
}

need_no_machine() {
  ((EUID == 0)) || die "needs root, to make a disk"
  ! running console || die "a machine is already up in $VM; stop it with: $HERE/vm down"
}

up() { # worker | control-plane | plain
  need_no_machine
  down
  mkdir -p "$RUN"
  make_plain_disk
  qemu-img create -q -f qcow2 -b "$VM/plain.raw" -F raw "$RUN/disk.qcow2"
  if [[ $1 == worker ]]; then echo "$PERMISSIVE"; else echo selinux=0; fi >"$RUN/kernel-arguments"
  power_on
  case $1 in
    worker) become_worker ;;
    control-plane) become_control_plane ;;
  esac
}

stop_all() {
  local name
  power_off
  for name in apiserver etcd {api,kubelet}-{door,socket}; do stop "$name"; done
  ip netns del "$HUB-vm" 2>/dev/null || true
}

down() {
  stop_all
  rm -rf "$RUN"
}
