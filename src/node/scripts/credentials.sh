# shellcheck shell=sh disable=SC2154,SC2034 # it follows read.sh, and shares its variables
# Functions that observe the kubelet's kubeconfig and certificates. machine.sh calls them. They write nothing.
# Keys, tokens and passwords stay on the node: each filter names what may pass, and drops everything else.
# A filter that ends in `exec` must run in a subshell.

# Prints each whole certificate, and the word "key" in place of a private key.
certificates_of() {
  exec sed -n '/-----BEGIN /{h;d;}
    H
    /^-----END CERTIFICATE-----/{s/.*//;x;/^-----BEGIN CERTIFICATE-----/p;d;}
    /^-----END .*PRIVATE KEY-----/{s/.*/key/;p;}' "$@"
}

# Prints a hash of the first 32 bytes of the public key that an RSA or ECDSA private key holds.
public_key_hash() {
  hex=$(sed -n '/BEGIN.*PRIVATE KEY/,/END/{/-----/!s/[^A-Za-z0-9+\/=]*$//p;}' | base64 -d | od -An -v -tx1 -N 256)
  # shellcheck disable=SC2086 # joins the bytes
  { set -- $hex; IFS=''; hex="$*"; unset IFS; }
  case $hex in
    *0201000282????00*) hex=${hex#*0201000282????00} ;;
    *a1?403?20004*) hex=${hex#*a1?403?20004} ;;
    *) return 0 ;;
  esac
  printf %.64s "$hex" | sha256sum
}

# Prints a kubeconfig with an x for every value that is not known to be public. A line end marks how far it has got.
outline_of() {
  public='apiVersion|kind|name|cluster|user|current-context|server|certificate-authority|client-certificate|client-key|tokenFile|command'
  quoted='"([^"\\]|\\.)*"'"|'[^']*'"
  exec sed -E 's/\r$//; s/-data: [A-Za-z0-9+\/=]+$/-data: x/; s/:\/\/[^\/ ]*@/:\/\//; /^--- *$/b
    s/^/\n/
    :next
    s/\n("?('"$public"')"?: +('"$quoted"'|[^ {#][^ ,}]*)|"('"$public"')":('"$quoted"'))/\1\n/; t next
    s/\n("[A-Za-z-]{1,40}":|[A-Za-z-]{1,40}:( |$)|[][ ,{}]+|-( |$))/\1\n/; t next
    s/\n#.*//
    s/\n('"$quoted"'|[^][ ,{}]+)/x\n/; t next
    s/\n.*//' "$1"
}

# embedded FIELD PLACE: decodes the first FIELD-data of a kubeconfig.
embedded() {
  sed -n "/^[^#]*$1-data/{s/.*$1-data[\"']*:[ \"']*//;s/[^A-Za-z0-9+\/=].*//;p;q;}" "$2" | base64 -d
}

# look_at_pem PATH [rotates]
look_at_pem() {
  look "$1"
  [ -f "$root$resolved" ] || return 0
  pem=$(certificates_of "$root$resolved") || fail
  emit pem "$1$newline$pem"
  case $1 in *client-current.pem) rotated_client=$noted$newline ;; esac
  [ $# = 1 ] || return 0
  credentials=${credentials:-}$noted$newline
  case $newline$pem$newline in *"${newline}key$newline"*) printf '%s\n' "$1" >>"$IN/.keys" ;; esac
}

# look_at_kubeconfig FLAG PATH
look_at_kubeconfig() {
  look "$2"
  [ -f "$root$resolved" ] || return 0
  earlier=${credentials:-}
  credentials=$earlier$noted$newline
  printf '%s\n' "$2" >>"$IN/.kubeconfigs"
  outline=$(outline_of "$root$resolved") || fail
  emit kubeconfig "$2$newline$outline"
  send_embedded client-certificate "$2" "$root$resolved"
  grep -Eo '(server|certificate-authority|client-certificate|client-key|tokenFile|command)"?:[ "'\'']*[^ "'\'',}]+' \
    >"$IN/.fields" <<OUTLINE
$outline
OUTLINE
  while IFS=: read -r field named; do
    named=${named##*[\"\' ]}
    case $named in /*) path=$named ;; *) path=${2%/*}/$named ;; esac
    case $field:$named in
      server*) [ "$1" != --kubeconfig ] || { look_up_server "$named"; try_server "$named"; } ;;
      command*/* | tokenFile*) look "$path" ;;
      command*) seek_program "$named" ;;
      *-current.pem) look_at_pem "$path" rotates ;;
      *) look_at_pem "$path" ;;
    esac
  done <"$IN/.fields"
  client_credentials=${client_credentials:-}${credentials#"$earlier"}
}

# send_embedded FIELD PATH PLACE
send_embedded() {
  case $outline in *"$1-data"*) emit pem "$2#$1$newline$(embedded "$1" "$3" | certificates_of)" ;; esac
}

# The running kubelet keeps its connection, and only the next one has to resolve the name again.
look_up_server() {
  host=${1#*://}
  host=${host%%[:/]*}
  case $host in \[* | -*) ;; *[!0-9.]*)
    ask_host getent ahosts "$host"
    case $? in 126 | 127) ;; *) emit host "$host$newline$answer" ;; esac ;;
  esac
}

# Only the next kubelet has to make a new connection. This one sends nothing, and is not made past a proxy.
try_server() {
  case $outline$environment in *proxy-url* | *"$newline"[Hh][Tt][Tt][Pp][Ss]_[Pp][Rr][Oo][Xx][Yy]=[!"$newline"]*) return ;; esac
  case $1 in https://*) address=${1#*://} ;; *) return ;; esac
  address=${address%%/*}
  case ${address##*\]} in *:*) host=${address%:*} port=${address##*:} ;; *) host=$address port=443 ;; esac
  host=${host#\[}
  # shellcheck disable=SC2016 # bash expands these
  ask_host bash -c ': <>"/dev/tcp/$0/$1" || exit 3' "${host%\]}" "$port"
  case $? in 3 | 124 | 143) emit unreachable "$1" ;; esac
}

send_public_keys() {
  [ ! -e "$IN/.keys" ] || while read -r path; do
    resolve "$path"
    emit public-key "$path$newline$(public_key_hash <"$root$resolved")"
  done <"$IN/.keys"
}

# What it takes to judge credentials that the running kubelet has not proven. Most nodes are spared this.
send_proof_of_credentials() {
  send_public_keys
  [ ! -e "$IN/.kubeconfigs" ] || while read -r path; do
    resolve "$path"
    outline=$(grep -o '[a-z-]*-data' "$root$resolved")
    for field in certificate-authority client-key; do send_embedded "$field" "$path" "$root$resolved"; done
    case $outline in *client-key-data*)
      emit public-key "$path#client-key$newline$(embedded client-key "$root$resolved" | public_key_hash)" ;;
    esac
  done <"$IN/.kubeconfigs"
  # shellcheck disable=SC2012 # the names are numbers
  ls -l "$process/fd" | sed -n 's/.*socket:\[\([0-9]*\)\].*/ \1 /p' >"$IN/.sockets"
  [ ! -s "$IN/.sockets" ] || emit connections "$(grep -hsFf "$IN/.sockets" "$process/net/tcp" "$process/net/tcp6")"
}
