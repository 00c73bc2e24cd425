# shellcheck shell=sh disable=SC2154,SC2034 # it follows read.sh, and shares its variables
# Observes the container runtime and the static Pods, when machine.sh calls it. It writes nothing.
# Their files can hold passwords, so only the few values that are named here leave the node.

# Prints "KEY VALUE" for each of containerd's settings that bears on the kubelet.
containerd_settings() { # FILE
  awk '
    function quoted(text) {
      if (!match(text, /"[^"]*"/)) return ""
      taken = RSTART + RLENGTH
      return substr(text, RSTART + 1, RLENGTH - 2)
    }
    { gsub(/\047/, "\""); sub(/#.*/, ""); gsub(/[ \t\r]/, "") }
    list == "" && /^\[.*\]$/ { table = $0; gsub(/"/, "", table); table = substr(table, 2, length(table) - 2) "."; next }
    table == "" && /^(disabled_plugins|imports)=/ { list = substr($0, 1, index($0, "=") - 1) }
    list != "" {
      for (rest = $0; (item = quoted(rest)) != ""; rest = substr(rest, taken)) print list " " item
      if (index($0, "]")) list = ""
      next
    }
    {
      key = substr($0, 1, index($0, "=") - 1); gsub(/"/, "", key); key = table key
      value = substr($0, index($0, "=") + 1)
    }
    key == "version" && value ~ /^[0-9]+$/ { print "version " value }
    key == "root" || key == "grpc.address" { print key " " quoted(value) }
    key ~ /cri\.sandbox_image$|\.pinned_images\.sandbox$/ { print "sandbox " quoted(value) }
    key ~ /\.default_runtime_name$/ { print "handler " quoted(value) }
    key ~ /\.runtimes\./ && match($0, /SystemdCgroup"?=(true|false)/) {
      driver = substr($0, RSTART, RLENGTH) ~ /true$/ ? "systemd" : "cgroupfs"
      sub(/.*\.runtimes\./, "", key); sub(/\..*/, "", key)
      print "driver " driver " " key
    }
  ' "$@"
}

# add_runtime_file PATH: a file of the configuration, which may import others.
add_runtime_file() {
  resolve "$1"
  [ -f "$root$resolved" ] || return 0
  files=$files$root$resolved$newline
  containerd_settings "$root$resolved" >"$IN/.settings" || fail
  emit runtime-file "$1"
  while read -r key value; do
    case $key in
      imports) imports=$imports$value$newline; continue ;;
      root) store=$value ;;
      grpc.address) address=${value:-$address} ;;
      sandbox) sandbox=$value ;;
    esac
    emit runtime-setting "$key $value"
  done <"$IN/.settings"
}

read_containerd() { # PROCESS
  main=/etc/containerd/config.toml address=/run/containerd/containerd.sock store=/var/lib/containerd
  files='' imports='' sandbox='' given_address='' given_store='' previous=''
  # As a rule it has no flags, and that shows without a fork.
  read -r word <"$1/cmdline"
  case $word in *-*)
    tr '\0' '\n' <"$1/cmdline" >"$IN/.runtime-words"
    while IFS= read -r word; do
      case $previous in -c | --config | -a | --address | --root) word=$previous=$word ;; esac
      case $word in
        -c=* | --config=*) main=${word#*=} ;;
        -a=* | --address=*) given_address=${word#*=} ;;
        --root=*) given_store=${word#*=} ;;
      esac
      previous=$word
    done <"$IN/.runtime-words" ;;
  esac
  add_runtime_file "$main"
  patterns=$imports
  while [ -n "$patterns" ]; do
    pattern=${patterns%%"$newline"*} patterns=${patterns#*"$newline"}
    case $pattern in /*) ;; *) pattern=${main%/*}/$pattern ;; esac
    resolve "${pattern%/*}"
    # shellcheck disable=SC2231 # the pattern is meant to match
    for import in "$root$resolved"/${pattern##*/}; do
      # `containerd config dump` writes a file that imports itself.
      [ "${pattern%/*}/${import##*/}" = "$main" ] || add_runtime_file "${pattern%/*}/${import##*/}"
    done
  done
  emit runtime-socket "${given_address:-$address}"
  look_for_sandbox_image "${given_address:-$address}" "${given_store:-$store}"
}

# This Pod has just started, so only an image that was named after the runtime started can be missing.
look_for_sandbox_image() { # SOCKET STORE
  resolve "$1"
  edited=''
  while [ -n "$files" ]; do
    # shellcheck disable=SC3013 # dash, bash and busybox all have -nt
    [ "$root$resolved" -nt "${files%%"$newline"*}" ] || edited=yes
    files=${files#*"$newline"}
  done
  [ -n "$edited" ] && [ -n "$sandbox" ] || return 0
  resolve "$2/io.containerd.metadata.v1.bolt/meta.db"
  [ -f "$root$resolved" ] && [ -r "$root$resolved" ] || return 0
  # With a digest, the name is stored without its tag. busybox's grep sees nothing behind a zero byte.
  tr -s '\0' '\n' <"$root$resolved" | grep -qF -e "${sandbox#*@}"
  [ $? != 1 ] || emit runtime-lacks-sandbox ''
}

send_runtime_starter() {
  emit runtime-unit "$unit"
  # shellcheck disable=SC3013
  if [ "$root/etc/systemd/system/$unit" -ef /dev/null ]; then
    emit runtime-masked ''
  elif listed "$root/etc/systemd/system/multi-user.target.wants/$unit"; then
    emit runtime-starter "/etc/systemd/system/multi-user.target.wants/$unit"
  else
    find_lasting_units
    # shellcheck disable=SC2317 # send_starter calls it
    starter=$(emit() { printf %s "$2"; }; send_starter)
    [ -z "$starter" ] || emit runtime-starter "$starter"
  fi
}

# Every runtime of the host: the plugin knows which socket the kubelet uses.
send_runtimes() {
  for runtime in $runtimes; do
    runtime=$proc/$runtime
    { read -r name <"$runtime/comm"; } 2>/dev/null || continue
    # shellcheck disable=SC3013,SC3067
    { [ -O "$runtime" ] && [ "$runtime/ns/pid" -ef "$proc/1/ns/pid" ] && unit_of "$runtime"; } || continue
    emit runtime "$name"
    root=$proc/1/root
    [ -z "$unit" ] || send_runtime_starter
    root=$runtime/root
    [ "$name" != containerd ] || read_containerd "$runtime"
  done
  # Both drivers show in the name that this Pod's cgroup was given.
  [ ! -r "$proc/self/cgroup" ] || while IFS=: read -r _ _ group; do
    case $group in *kubepods*) emit own-cgroup "$group"; break ;; esac
  done <"$proc/self/cgroup"
  emit runtimes-seen ''
}

# Prints "NAMESPACE/NAME INDEX" for each file that is a Pod, in YAML or JSON.
static_pod_names() { # FILE...
  awk '
    function field(name, text) {
      if (!match(text, "[,{]" name ":[a-z0-9.-]+[,}]")) return ""
      return substr(text, RSTART + length(name) + 2, RLENGTH - length(name) - 3)
    }
    # The entries of the first object in the text, without the objects inside it.
    function entries(text,    depth, kept) {
      while (match(text, /[{}]/)) {
        if (depth == 1) kept = kept substr(text, 1, RSTART - 1)
        depth += substr(text, RSTART, 1) == "{" ? 1 : -1
        if (depth <= 0) break
        text = substr(text, RSTART + 1)
      }
      return kept
    }
    BEGIN {
      for (file = 1; file < ARGC; file++) {
        whole = ","; block = ","; inside = 0; indent = -1
        for (count = 0; count < 2000 && (getline line <ARGV[file]) > 0; count++) {
          sub(/(^|[ \t])#.*/, "", line)
          depth = match(line, /[^ \t\r]/) - 1
          if (depth < 0) continue
          gsub(/[ \t\r"\047]/, "", line)
          if (depth == 0) inside = line == "metadata:"
          else if (inside && (indent < 0 || depth == indent)) { indent = depth; block = block line "," }
          whole = whole line ","
        }
        close(ARGV[file])
        if (indent < 0 && match(whole, /[,{]metadata:,?[{]/)) block = "," entries(substr(whole, RSTART + 1)) ","
        if (whole ~ /[,{]kind:Pod[,}]/ && field("name", block) != "")
          print field("namespace", block) "/" field("name", block) " " file
      }
    }
  ' "$@"
}

# The kubelet reads every file there whose name does not begin with a dot.
send_static_pods() { # DIRECTORY
  directory=${1%/}
  resolve "$directory"
  place=$root$resolved
  set --
  for manifest in "$place"/*; do
    resolve "$directory/${manifest##*/}"
    [ ! -f "$root$resolved" ] || set -- "$@" "$root$resolved"
  done
  emit static-pods "$directory"
  [ $# -gt 1 ] || return 0
  static_pod_names "$@" >"$IN/.static-pods" || fail
  count=0
  for manifest in "$place"/*; do
    resolve "$directory/${manifest##*/}"
    [ -f "$root$resolved" ] || continue
    count=$((count + 1))
    while read -r pod number; do
      [ "$number" != "$count" ] || emit static-pod "$pod $directory/${manifest##*/}"
    done <"$IN/.static-pods"
  done
}

# As in machine.sh, the directories are a guess from the text of the files and flags.
send_runtime_and_static_pods() {
  root=$process/root
  grep -Ehos -e "(staticPodPath|--pod.manifest.path)[\"']?[:= ][ \"']*/[^]\"',}\\\\[:space:]]+" "$IN"/.text.* >"$IN/.directories"
  asked=$newline
  while IFS= read -r named; do
    case $asked in *"$newline/${named#*/}$newline"*) continue ;; esac
    asked=$asked/${named#*/}$newline
    send_static_pods "/${named#*/}"
  done <"$IN/.directories"
  emit static-pods-seen ''
  send_runtimes
}
