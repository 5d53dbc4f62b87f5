# bash completion for cordon. The build fills in the lists, from cordon's own --help.
# shellcheck shell=bash

_cordon_offer() {
    mapfile -t COMPREPLY < <(compgen "$@")
}

_cordon() {
    local word=${COMP_WORDS[COMP_CWORD]} at=$((COMP_CWORD - 1)) operands='' equals=0 i
    local -A options=()
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
        _cordon_offer -W 'COMMANDS help --help --version' -- "$word"
        return
    fi
    case ${COMP_WORDS[1]} in
    # CASES
    *) options=([--help]=flag) ;;
    esac
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        if ((i == 2 && COMP_CWORD == 3)); then
            _cordon_offer -c -- "$word"
            return
        fi
        options=()
    done

    # bash breaks words at "=", so the option of `--bind=NAME=PATH` lies some way back.
    if [[ $word == = ]]; then
        word='' equals=1
    elif [[ ${COMP_WORDS[at]} == = ]]; then
        at=$((at - 1)) equals=1
    fi
    local kind=${options[${COMP_WORDS[at]:-none}]:-flag}
    if ((equals)) && [[ $kind == flag ]]; then
        at=$((at - 1))
        [[ ${COMP_WORDS[at]} != = ]] || at=$((at - 1))
        [[ ${options[${COMP_WORDS[at]:-none}]:-} == binding ]] || return
        kind='file'
    fi

    if [[ $kind == flag && $word == -* ]]; then
        _cordon_offer -W "${!options[*]}" -- "$word"
    elif [[ $kind == flag && $operands ]] && ((COMP_CWORD == 2)); then
        _cordon_offer -W "$operands" -- "$word"
    elif [[ $kind == folder ]]; then
        _cordon_offer -d -- "$word"
    elif [[ $kind == flag || $kind == file ]]; then
        _cordon_offer -f -- "$word"
    fi
}

complete -o filenames -F _cordon cordon
