#compdef kubectl-kubeletcfg
_kubectl-kubeletcfg() {
  local -a answers
  answers=("${(@f)$(kubectl-kubeletcfg __complete "${(@)words[2,CURRENT]}" 2>/dev/null)}")
  compset -P '-*='
  if [[ $answers[-1] == :0 ]]; then
    _files
  else
    answers=("${(@)${(@)answers[1,-2]}//$'\t'/:}")
    _describe kubeletcfg answers
  fi
}
if [[ $funcstack[1] == _kubectl-kubeletcfg ]]; then
  _kubectl-kubeletcfg
else
  compdef _kubectl-kubeletcfg kubectl-kubeletcfg
fi
