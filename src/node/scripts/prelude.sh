# shellcheck shell=sh
# Receives a script and its inputs on stdin, runs it, and answers with a framed reply.
# Arguments: SCRATCH_PARENT MARK LENGTH SHA256, then NAME LENGTH for each part of stdin.
export LC_ALL=C
_mark=$2
_scratch=$1/kubeletcfg.$2
IN=$_scratch/in

_refuse() {
  printf '\n%s refused %s\n' "$_mark" "$1"
  exit 1
}

# emit NAME [TEXT]: makes TEXT, or else stdin, a section of the reply.
emit() {
  { printf '\n%s section %s\n%s' "$_mark" "$1" "${2-}" && case $# in 1) cat ;; esac; } >>"$_scratch/reply" || { rm -f "$_scratch/whole"; return 1; }
}

# append COMMAND...: adds what COMMAND prints to the last section.
append() { "$@" >>"$_scratch/reply"; }

# A shell that was killed with its Pod has left its directory.
for _old in "$1"/kubeletcfg.*/pid; do
  read -r _pid <"$_old" && [ ! -d "/proc/$_pid" ] && rm -rf "${_old%/pid}"
done 2>/dev/null

mkdir -m 700 "$_scratch" "$IN" || _refuse "cannot write in $1"
trap 'rm -rf "$_scratch"' EXIT
echo $$ >"$_scratch/pid"
trap 'exit 1' HUP INT TERM PIPE
# By length, since not every exec protocol can signal the end of stdin.
_stdin=$_scratch/stdin
[ $# != 6 ] || _stdin=$IN/$5
head -c "$3" >"$_stdin"
[ "$(sha256sum <"$_stdin")" = "$4  -" ] || _refuse 'the input arrived damaged'
shift 4
_offset=1
[ $# = 2 ] || while [ $# -gt 0 ]; do
  tail -c "+$_offset" "$_stdin" 2>/dev/null | head -c "$2" >"$IN/$1" || _refuse 'no room for the input'
  _offset=$((_offset + $2))
  shift 2
done

# The reply is sent afterwards, so that a stream that breaks cannot stop the script halfway.
: >"$_scratch/whole"
# shellcheck source=/dev/null
(. "$IN/.script") </dev/null >"$_scratch/log" 2>&1
_status=$?
if [ -s "$_scratch/log" ]; then emit .log <"$_scratch/log"; else emit .log ''; fi
[ -e "$_scratch/whole" ] || _status=incomplete
_sum=$(sha256sum <"$_scratch/reply")
cat "$_scratch/reply"
# Once the reply is whole, the Pod may be deleted at any moment.
rm -rf "$_scratch"
trap - EXIT
printf '\n%s end %s %s\n' "$_mark" "$_status" "${_sum%% *}"
