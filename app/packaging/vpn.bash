# shellcheck shell=bash
# Completion for vpn(1). The flags come from the program itself, so they cannot go out of date.

# Prints the words that may come next, or nothing where only a file or free text fits.
_vpn_candidates() {
    local program=$1 current=$2 previous=$3 command=("${COMP_WORDS[1]}")
    case $previous in
    --proto) echo udp tcp && return ;;
    --genkey) echo secret tls-crypt-v2-server tls-crypt-v2-client auth-token && return ;;
    --cipher | --data-ciphers) "$program" --show-ciphers | cut -d' ' -f1 && return ;;
    --auth) "$program" --show-digests | cut -d' ' -f1 && return ;;
    esac
    if [[ $current != -* ]]; then
        case $COMP_CWORD:$previous in
        1:*) echo status down reload kick exec init client server bench ;;
        2:client) echo add list show renew revoke ;;
        2:server) echo renew ;;
        esac
        return
    fi
    case ${command[0]} in
    client | server) command+=("${COMP_WORDS[2]}") ;&
    status | down | reload | kick | init | bench) "$program" "${command[@]}" --help | grep -o -e '--[a-z][a-z-]*' ;;
    *) "$program" --help flags ;;
    esac
}

_vpn() {
    mapfile -t COMPREPLY < <(compgen -W "$(_vpn_candidates "$@" 2>/dev/null)" -- "$2")
    # The first word may also be a profile.
    if ((COMP_CWORD == 1)); then
        mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- "$2" | grep -E '\.(ovpn|conf)$')
    fi
}

complete -o default -o filenames -F _vpn vpn
