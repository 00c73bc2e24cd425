# shellcheck shell=bash
# Runs the plugin on this machine against the virtual one, and checks what came of it.

PATIENT=(--pod-timeout 4m --request-timeout 1m)
# shellcheck disable=SC2034 # for the cases
TRIAL=(--yes --soak 5s --start-timeout 10m --confirm-timeout 5m)

# A copy, under the name that kubectl looks for, which a later build leaves alone.
build_plugin() {
  [[ -n ${PLUGIN:-} ]] || cargo build --locked --manifest-path "$HERE/../../Cargo.toml"
  install -D "${PLUGIN:-${CARGO_TARGET_DIR:-$HERE/../../target}/debug/kubectl-kubeletcfg}" "$VM/plugin/kubectl-kubeletcfg"
}

# With nothing ambient. The report goes to $RUN/report.json, and the exit code beside it.
start_plugin() { # ARGUMENT...
  say "kubectl kubeletcfg $*"
  rm -f "$RUN"/{report.json,code}
  # shellcheck disable=SC2016 # expanded by the new shell
  daemon plugin env -i HOME="$RUN" KUBECONFIG="$KUBECONFIG" PATH="$VM/plugin:$BIN:/usr/bin:/bin" \
    sh -c 'cd; kubectl kubeletcfg "$@" >report.json; echo $? >code' sh "$@" "${PATIENT[@]}" -o json
}

plugin_ends() { # CODE_PATTERN [JQ_CONDITION]
  await "the plugin to end" test -s "$RUN/code"
  [[ $(<"$RUN/code") =~ ^$1$ ]] && jq -e "${2:-true}" "$RUN/report.json" >/dev/null && return
  cat "$RUN/report.json" "$RUN/plugin.log" >&2
  die "expected exit $1 and ${2:-a report}, and it exited $(<"$RUN/code")"
}

plugin() { # CODE JQ_CONDITION ARGUMENT...
  start_plugin "${@:3}"
  plugin_ends "$1" "$2"
}

outcome() { echo ".nodes[0].outcome == \"$1\""; }

expect() { # WHAT EXPECTED COMMAND...
  local seen
  seen=$("${@:3}") || die "could not read $1"
  [[ $seen == "$2" ]] || die "$1: expected '$2', and saw '$seen'"
  say "ok: $1"
}

active_max_pods() { kubectl get --raw "/api/v1/nodes/$NODE/proxy/configz" | jq .kubeletconfig.maxPods; }
