# shellcheck shell=bash
# Lends nodes, so that many tests and people can share one lab.

BORROWED=() # each is lent for as long as its lock file is open

# Only the head of the queue collects nodes, and keeps each until it has enough. So two borrowers
# cannot wait for each other, and small ones cannot starve a large one.
lock_nodes() { # COUNT
  local queue node lock
  exec {queue}>"$RUN/locks/queue"
  flock "$queue"
  while :; do
    for node in $(nodes); do
      exec {lock}>"$RUN/locks/$node"
      if flock --nonblock "$lock"; then BORROWED+=("$node"); else exec {lock}>&-; fi
      ((${#BORROWED[@]} < $1)) || break 2
    done
    sleep 0.5
  done
  exec {queue}>&-
  mapfile -t BORROWED < <(printf '%s\n' "${BORROWED[@]}" | sort -V)
}

borrow() { # COUNT [CMD...]
  local total node job jobs=() command=("${@:2}")
  total=$(nodes | wc -l)
  if [[ ! ${1:-} =~ ^[1-9][0-9]?$ ]] || (($1 > total)); then die "borrow between 1 and $total nodes"; fi
  lock_nodes "$1"
  for node in "${BORROWED[@]}"; do
    if [[ -e $RUN/locks/$node.used ]]; then
      reset_node "$node" &
      jobs+=($!)
    fi
    touch "$RUN/locks/$node.used"
  done
  for job in "${jobs[@]}"; do wait "$job"; done
  ((${#command[@]})) || command=("${SHELL:-sh}")
  (detached env LAB_NODES="${BORROWED[*]}" PATH="$BIN:$PATH" "${command[@]}")
}
