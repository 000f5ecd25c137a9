
# Sets `at` to the place of the program in `vramp run`, or fails if the cursor is before it.
_vramp_find_program() {
    [[ ${COMP_WORDS[1]} == run ]] || return
    for ((at = 2; at <= COMP_CWORD; at++)); do
        # Bash also splits words at = and :.
        case ${COMP_WORDS[at - 1]} in
        --) return 0 ;;
        FLAGS_WITH_VALUES | = | :) ;;
        *) [[ ${COMP_WORDS[at]} == [-=:]* ]] || return 0 ;;
        esac
    done
    return 1
}

_vramp_or_program() {
    local at
    COMPREPLY=()
    if ! _vramp_find_program; then
        _vramp "$@"
        # With no candidates bash offers files, which suit a word without a dash better than flags do.
        if [[ $2 != -* && ${COMP_WORDS[1]} != completions && ${COMPREPLY[0]-} == -* ]] && ((COMP_CWORD > 1)); then
            COMPREPLY=()
        fi
    elif declare -F _command_offset >/dev/null; then
        _command_offset "$at"
    elif ((at == COMP_CWORD)) && [[ $2 != */* ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
    fi
}

complete -F _vramp_or_program -o bashdefault -o default vramp
