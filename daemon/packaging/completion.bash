# Bash completion for heaptap and heaptapd. It learns commands, options and choices from --help.
# shellcheck shell=bash

# _heaptap_options COMMAND... prints a line for each option: its names, its value and its help,
# with a tab after each of the first two.
_heaptap_options() {
    "$@" --help 2>/dev/null | awk '
        /^Options:/ { is_inside = 1; next }
        !is_inside { next }
        /^$/ { exit }
        match($0, /^  (-., |    )--[^ ]+/) {
            names = substr($0, 1, RLENGTH); $0 = substr($0, RLENGTH + 1)
            value = /^ [^ ]/ ? $1 : "none"
            gsub(/,/, "", names)
            printf "\n%s \t%s\t", names, value
        }
        { $1 = $1; printf " %s", $0 }
        END { print "" }'
}

_heaptap_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

# _heaptap_offer_value VALUE HELP
_heaptap_offer_value() {
    local list='([a-z]+, )+[a-z]+ or [a-z]+'

    case $1 in
    FILE | PATH) compopt -o default 2>/dev/null ;;
    FOLDER) compopt -o dirnames 2>/dev/null ;;
    PID) _heaptap_offer -W "$(cd /proc && echo [0-9]*)" ;;
    *'|'*) _heaptap_offer -W "${1//|/ }" ;;
    *) [[ ! $2 =~ $list ]] || { list=${BASH_REMATCH[0]/ or / } && _heaptap_offer -W "${list//,/}"; } ;;
    esac
}

# _heaptap_offer_program INDEX completes the command line that starts at that word.
_heaptap_offer_program() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        _heaptap_offer -c
    else
        compopt -o default 2>/dev/null
    fi
}

_heaptap() {
    local command=("${1/#\~/$HOME}") current=$2 previous=$3 index names value help options=
    COMPREPLY=()

    if [[ $1 != *heaptapd ]] && ((COMP_CWORD > 1)); then
        command+=("${COMP_WORDS[1]}")
    elif [[ $1 != *heaptapd && $current != -* ]]; then
        _heaptap_offer -W "$("${command[@]}" --help | awk '/^Commands:/, /^$/ { if (/^ /) print $1 }')"
        return
    fi

    for ((index = 1; index < COMP_CWORD; index++)); do
        [[ ${COMP_WORDS[index]} != -- ]] || { _heaptap_offer_program $((index + 1)); return; }
    done

    # Bash splits --option=value into three words.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    while IFS=$'\t' read -r names value help; do
        [[ $names != *" $previous "* || $value == none ]] ||
            { _heaptap_offer_value "$value" "$help"; return; }
        options+=" ${names:+--${names#*--}}"
    done < <(_heaptap_options "${command[@]}")

    if [[ $current == -* ]]; then
        _heaptap_offer -W "$options"
    elif [[ $("${command[@]}" --help 2>/dev/null | head -1) == *'] PID' ]]; then
        _heaptap_offer_value PID
    else
        compopt -o default 2>/dev/null
    fi
}

complete -F _heaptap heaptap heaptapd
