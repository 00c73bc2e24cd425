# shellcheck shell=bash disable=SC2034 # the other parts read these settings
# Settings, and the lab's background processes.

DIR=${LAB_DIR:-/var/tmp/kubelet-lab}
PORT=${LAB_PORT:-16443}
RUN=$DIR/run
BIN=$RUN/bin
NET=10.213.0          # exists only inside the lab's namespaces, which have no route out
HUB=kubelet-lab-$PORT # network namespace of the control plane and the bridge
export KUBECONFIG=$RUN/kubeconfig
export GOGC=400 # the processor is scarcer here than memory

die() { echo "lab: $*" >&2; exit 1; }
hub() { ip netns exec "$HUB" "$@"; }
kubectl() { "$BIN/kubectl" --cache-dir "$RUN/kubectl-cache" "$@"; }
api() { curl --silent --fail --max-time 10 --unix-socket "$RUN/admin.sock" "${@:2}" "http://localhost$1"; } # PATH [FLAG...]
minor() { "$BIN/$1" "${@:2}" | grep -oP 'v1\.\K[0-9]+' | head -n 1; } # PROGRAM ARGUMENT...: of the version that it prints
put() { mkdir -p "$(dirname "$1")"; cat >"$1"; }

born() { # PID: its start time, which tells a process from a later one with its id
  sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}'
}

detached() { # CMD...: for a subshell. An inherited file would keep a caller's pipe or lock open
  local file descriptor
  for file in "/proc/$BASHPID/fd/"*; do
    descriptor=${file##*/}
    ((descriptor < 3)) || exec {descriptor}>&-
  done
  exec "$@"
}

daemon() { # NAME CMD...
  detached setsid "${@:2}" </dev/null >>"$RUN/$1.log" 2>&1 &
  echo "$! $(born $!)" >"$RUN/$1.pid"
  disown
}

running() { # NAME
  local pid since
  [[ -f $RUN/$1.pid ]] && read -r pid since <"$RUN/$1.pid" && [[ -n $since && $(born "$pid") == "$since" ]]
}

stop() { # NAME: ends the process group that `daemon` started
  if running "$1"; then kill -KILL -- "-$(cut -d' ' -f1 "$RUN/$1.pid")" 2>/dev/null || true; fi
  rm -f "$RUN/$1.pid"
}

await() { # WHAT CMD...
  local deadline=$((SECONDS + ${LAB_PATIENCE:-180})) said
  until said=$("${@:2}" 2>&1); do
    if ((SECONDS > deadline)); then
      tail -n 5 "$RUN"/*.log >&2
      die "gave up waiting for $1: $said"
    fi
    sleep 0.4
  done
}
