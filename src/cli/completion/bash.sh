# shellcheck shell=bash
_kubectl_kubeletcfg() {
  local line=${COMP_LINE:0:COMP_POINT} words answer
  read -r -a words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=("")
  COMPREPLY=()
  while IFS=$'\t' read -r answer _; do
    case $answer in
      :0) compopt -o default ;;
      :*) ;;
      *) COMPREPLY+=("$answer") ;;
    esac
  done < <(kubectl-kubeletcfg __complete "${words[@]:1}" 2>/dev/null)
}
complete -F _kubectl_kubeletcfg kubectl-kubeletcfg
