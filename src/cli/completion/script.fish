function __kubectl_kubeletcfg
    set -l words (commandline -opc)
    set -l partial (commandline -ct)
    set -l answers (kubectl-kubeletcfg __complete $words[2..] "$partial" 2>/dev/null)
    if test "$answers[-1]" = :0
        __fish_complete_path "$partial"
    else
        set -l flag (string match -r -- '^-[^=]*=' "$partial")
        for answer in (string match -v -- ':*' $answers)
            printf '%s%s\n' "$flag" $answer
        end
    end
end
complete -c kubectl-kubeletcfg -f -a '(__kubectl_kubeletcfg)'
