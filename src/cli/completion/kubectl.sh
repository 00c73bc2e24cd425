#!/bin/sh
# Save this as an executable named kubectl_complete-kubeletcfg, in a folder on PATH.
exec kubectl-kubeletcfg __complete "$@"
