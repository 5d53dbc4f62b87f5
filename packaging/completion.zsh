#compdef cordon
# zsh completion for cordon. The build fills in the lists, from cordon's own --help.

_cordon_binding() {
    compset -P 1 '*=' && _files
}

local -a summaries=(
    # SUMMARIES
)

if ((CURRENT == 2)) || [[ $words[2] == help ]]; then
    _describe command summaries
    return
fi
shift words
((CURRENT--))
case $words[1] in
# CASES
esac
