# shellcheck shell=sh
# Functions that watch the kubelet in $unit, and name the cause if it does not work. They change nothing.
# shellcheck disable=SC2034,SC2154 # variables pass between the parts of a script

start_seconds=5 # how long a new kubelet must keep running
late_exit_seconds=40
renewal_seconds=12 # a kubelet renews its Lease every 10 s, and logs each failure
patience_seconds=60

registered='Successfully registered node'
# A kubelet that keeps logging one of these runs, but does not work.
trouble='Unable to register node|Failed to (ensure|update) lease|Failed to connect to apiserver|failed to validate nodeIP'
trouble=$trouble'|no serving certificate available|container runtime is down'
trouble=$trouble'|code = Unavailable.*(containerd|crio|cri-dockerd)[^ ]*\.sock'
fatal='command failed|^F[0-9]{4} |^(panic|fatal error|Error): |"Failed to (start|listen|create|initialize|run)'
from_systemd='^((Start|Stopp)(ed|ing) |Failed to start |Dependency failed|Condition |Assertion |[^ ]+\.service[: ])|was skipped'

unit_log() { timeout 10 journalctl --quiet --no-pager --output=cat "--unit=$unit" "--since=@$since" 2>/dev/null; }
last_line() { tail -n 1 | cut -c1-1500; }
error_matches() { printf '%s\n' "$error" | grep -qiE "$1"; }

# The kubelet's lines of /proc/net/tcp.
own_sockets() {
  sockets=$(for process in "$main_pid" $(cat "/proc/$main_pid/task/$main_pid/children" 2>/dev/null); do
    readlink "/proc/$process/fd"/* 2>/dev/null
  done | sed -n 's/^socket:\[\(.*\)\]$/ \1 /p')
  [ -n "$sockets" ] || return 1
  grep -hsF "$sockets" "/proc/$main_pid/net/tcp" "/proc/$main_pid/net/tcp6"
}

# Whether the kubelet listens, and has an outgoing connection on which nothing waits to be delivered or read.
is_connected() {
  own_sockets | sort -r -k4,4 | {
    listening=
    while read -r _ address _ socket_state queues _; do
      case $socket_state:$queues:$listening in
        0A:*) listening="$listening ${address#*:}" ;;
        01:*:*:*" ${address#*:}"*) ;;
        01:00000000:00000000:?*) exit 0 ;;
      esac
    done
    exit 1
  }
}

# The API server cannot reach such a kubelet. Its health endpoint is on loopback in any case.
listens_only_on_loopback() {
  listeners=$(own_sockets | grep -E '^ *[0-9]+: [^ ]+ [^ ]+ 0A ') &&
    ! printf '%s\n' "$listeners" | grep -qvE '^ *[0-9]+: (([0-9A-F]{24})?[0-9A-F]{6}7F|0{24}01000000):'
}

# Without its log, a kubelet that the API server refuses looks like one that works.
log_is_readable() {
  case $(systemctl show -p StandardOutput "$unit") in *=journal* | *=syslog* | *=kmsg*) unit_log >/dev/null ;; *) false ;; esac
}

# Such a kubelet logs an error only when the API server tries to reach it.
lacks_serving_certificate() {
  flags=$(tr '\0' ' ' <"/proc/$main_pid/cmdline")
  config=$(printf '%s\n' "$flags" | sed -nE 's/.*--config[= ]([^ ]+).*/\1/p')
  serving=$(printf '%s\n' "$flags" | sed -nE 's/.*--cert-dir[= ]([^ ]+).*/\1/p')
  serving=${serving:-/var/lib/kubelet/pki}/kubelet-server-current.pem
  all=$flags$(grep -hsv '^ *#' "${config:-/dev/null}")
  case $all in *tlsCertFile* | *--tls-cert-file*) return 1 ;; esac
  [ ! -e "$serving" ] && printf '%s\n' "$all" | grep -qE 'serverTLSBootstrap"?: *true|--rotate-server-certificates(=true| )'
}

# Sets $health once the running kubelet has been watched for long enough.
judge_process() {
  { read -r stat <"/proc/$main_pid/stat"; } 2>/dev/null || return 1
  # shellcheck disable=SC2086 # split into fields
  set -- ${stat##*) }
  age=$((uptime_seconds - ${20} / 100))
  lines=$(unit_log | grep -E "$registered|$trouble" | grep -v 'the object has been modified' | tail -n 20)
  error=$(printf '%s\n' "$lines" | last_line | grep -v "$registered")
  if [ "$error" != "$previous_error" ]; then
    # One error may be over already, and a new kubelet may log some before it connects.
    [ -z "$error" ] || [ -z "$previous_error" ] || [ "$age" -lt "$grace" ] || { health=troubled; return 0; }
    previous_error=$error error_at=$waited
  fi
  [ -z "$error" ] || [ $((waited - error_at)) -ge $((2 * renewal_seconds)) ] || return 1
  case $lines:$is_new in
    *"$registered"*:yes) [ "$age" -ge "$start_seconds" ] ;;
    *) [ "$waited" -ge "$renewal_seconds" ] && [ "$age" -ge "$start_seconds" ] && [ "$1" != T ] && is_connected && log_is_readable ;;
  esac || return 1
  if listens_only_on_loopback; then
    health=troubled error='It listens only on loopback, so the API server cannot reach it.'
  elif ! lacks_serving_certificate; then
    health=works error=
  elif [ "$age" -ge "$grace" ]; then
    health=troubled error="It has no serving certificate: $serving is missing. Its request may wait for approval."
  fi
}

# The next kubelet must run for longer than one that exited.
outlast() { [ "$1" -gt "$late_exit_seconds" ] || start_seconds=$(($1 + 5)); }

# Call read_unit first.
allow_for_late_exits() {
  if [ "$main_pid" != 0 ]; then
    [ "${automatic_restarts:-0}" = 0 ] || outlast "$late_exit_seconds"
  elif [ "$sub_state" != dead ]; then
    ran_from=$(systemctl show -p ExecMainStartTimestampMonotonic "$unit")
    ran_until=$(systemctl show -p ExecMainExitTimestampMonotonic "$unit")
    ran_from=${ran_from#*=} ran_until=${ran_until#*=}
    [ "${ran_until:-0}" -le "${ran_from:-0}" ] || outlast $(((ran_until - ran_from) / 1000000))
  fi
}

# Sets $health to works, exits, troubled (it runs and logs $error) or unknown.
watch_kubelet() { # SECONDS for which a new kubelet may log errors
  health=unknown error='' previous_error='' watched='' grace=$1 age=0
  read_uptime
  began=$uptime_seconds
  while read_unit "$unit" && read_uptime; do
    waited=$((uptime_seconds - began))
    if [ -n "$job" ] && [ -z "$watched" ]; then
      [ "$waited" -lt "$patience_seconds" ] || health=exits
    elif [ "$main_pid" = 0 ] || [ "${watched:=$invocation}" != "$invocation" ]; then
      health=exits
    else
      judge_process
    fi
    if [ "$health" != unknown ] || [ "$waited" -ge "$patience_seconds" ]; then break; fi
    sleep 0.5 2>/dev/null || sleep 1
  done
  [ "$health" != exits ] || { outlast "$age"; read_exit_error; }
  name_cause
}

# Prefers the kubelet's own words. If it has none, systemd says why it did not start.
read_exit_error() {
  timeout 5 journalctl --sync 2>/dev/null
  log=$(unit_log | tail -n 2000)
  error=$(printf '%s\n' "$log" | grep -vE "$from_systemd" | grep -E "$fatal" | last_line)
  is_own_error=yes
  [ -z "$error" ] || return 0
  case $log in *'Main process exited'*)
    error=$(printf '%s\n' "$log" | grep -vE "$from_systemd|^I[0-9]{4} " | last_line) ;;
  esac
  [ -z "$error" ] || return 0
  is_own_error=no
  error=${start_refusal:-$(printf '%s\n' "$log" | grep -E "$from_systemd" | grep -vE '^St|Consumed|Deactivated|Scheduled restart' | tail -n 4)}
}

# The first row whose pattern matches the error wins. Only a file in which one of SETTINGS differs can be the cause.
cause_is() { # NAME ERROR_PATTERN SETTINGS WORDS NEXT_STEP
  [ -z "$cause" ] && error_matches "$2" || return 0
  cause=$1 settings=$3 cause_words=$4 next_step=$5
}

name_cause() {
  cause=
  if [ "$health" = works ]; then
    return 0
  elif [ "$health" = unknown ]; then
    cause_is unknown '' '^$' 'not known. The kubelet was not seen to reach the API server' \
      "Read its log: journalctl -u $unit -n 50"
  elif [ "$health" = exits ] && [ "$is_own_error" = no ]; then
    cause_is dependency 'Dependency failed|Unit [^ ]+ (not found|is masked)' 'Requi|BindsTo|ExecStart' \
      "the systemd unit, or a unit that it requires" "Check them: systemctl list-dependencies $unit; systemctl status $unit"
    cause_is unit '' . 'the systemd unit, or a program that it runs' "Check it: systemctl cat $unit; systemctl status $unit"
  fi
  cause_is server 'listens only on loopback' 'address|enable-?server' "the address of the kubelet's server" \
    'Check the settings address and enableServer.'
  # Two rows have an exception, for errors that belong to a later row.
  error_matches 'invalid kubeconfig' || cause_is files 'kubelet (config|flag)|unknown (shorthand )?(flag|command)|invalid (configuration|argument ")|feature gate|config(uration)? file "' . \
    "the kubelet's configuration or flags" 'Fix the value that the error names.'
  cause_is runtime 'CRI v1|container runtime|(containerd|crio|cri-dockerd)[^ ]*\.sock' 'runtime-?endpoint|service-?endpoint' \
    'the container runtime' 'Start or repair the runtime. The kubelet then connects by itself.'
  error_matches 'kubelet (mappings|user)' || cause_is state 'checkpoint|_state|user namespace' 'manager-?policy|reserved|root-dir|feature-?gates' \
    "the kubelet's saved state" 'Repair or move away the file that the error names.'
  cause_is address 'nodeIP' 'node-ip' "the node's address" 'Compare --node-ip with the output of: ip address'
  cause_is name 'not allowed to modify|only its own Node|same name as the requesting node' 'hostname-override|kubeconfig' \
    "the node's name, which differs from the name in its credentials" \
    'Compare the host name and --hostname-override with the client certificate.'
  cause_is credentials 'kubeconfig|certificate|x509|tls|unauthorized|forbidden|credential|PEM|client.?CA|\.(crt|key)|kubelet\.conf' \
    'kubeconfig|cert|tls|client-?ca|credential' "the kubelet's credentials or certificates" \
    'Check its kubeconfig, the certificates and the clock.'
  cause_is network 'dial tcp|proxyconnect|no such host|lease|register node|apiserver' 'proxy|kubeconfig' \
    'the connection to the API server' 'Check the API server, and the network, DNS and proxy between it and this node.'
  cause_is machine 'no space left|read-only file system|not a directory|too many open files|/dev/kmsg|/etc/passwd|mount|expect [0-9]+ fields|kubelet (mappings|user)|swap' \
    'swap|dir|Protect|Limit' 'something on this machine that the kubelet needs' 'Repair what the error names.'
  cause_is other '' . "what the kubelet's error says" 'Repair what the error names.'
}

# Prints the runtime's unit if one is installed and none runs.
stopped_runtime() {
  stopped=
  for runtime in containerd crio cri-docker; do
    case $(systemctl show -p LoadState -p ActiveState "$runtime.service") in
      *ActiveState=active*) return 0 ;;
      *LoadState=loaded* | *LoadState=masked*) stopped=${stopped:-$runtime.service} ;;
    esac
  done
  echo "$stopped"
}

print_error() {
  printf '%s\n' "${error:-It logged no error.}" | tr -d '\000-\010\013-\037' |
    sed -E 's/.*(manifest-url-header|staticPodURLHeader).*/The value of \1 is wrong. It may be a secret, so the error is not shown./
      s|://[^/@ ]*@|://***@|g; s/^/  /'
}

print_diagnosis() {
  case $health in
    exits) echo 'The kubelet does not start, or keeps exiting:' ;;
    *) echo 'The kubelet runs, but does not work:' ;;
  esac
  print_error
  echo "Cause: $cause_words."
}
