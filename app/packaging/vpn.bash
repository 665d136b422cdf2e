# shellcheck shell=bash
# Completion for vpn(1). The flags come from the program itself, so they cannot go out of date.

# Prints the names at that indentation in the JSON of a command. Peers choose them, and compgen would expand any but
# plain ones.
_vpn_names() {
    "${@:2}" --json | LC_ALL=C sed -nE "s/^ {$1}\"name\": \"([A-Za-z0-9._@-]+)\",\$/\1/p"
}

_vpn_site_clients() {
    local index folder=.
    for index in "${!COMP_WORDS[@]}"; do
        [[ ${COMP_WORDS[index]} == --dir ]] && folder=${COMP_WORDS[index + 1]}
    done
    "$1" client list --dir "$folder" | awk 'NR > 1 && $1 ~ /^[A-Za-z0-9._@-]+$/ { print $1 }'
}

# Prints the words that may come next, or nothing where only a file or free text fits.
_vpn_candidates() {
    local program=$1 current=$2 previous=$3 command=("${COMP_WORDS[1]}")
    case $previous in
    --proto) echo udp tcp && return ;;
    --genkey) echo secret tls-crypt-v2-server tls-crypt-v2-client auth-token && return ;;
    --cipher | --data-ciphers) "$program" --show-ciphers | cut -d' ' -f1 && return ;;
    --auth) "$program" --show-digests | cut -d' ' -f1 && return ;;
    --tunnel) _vpn_names 6 "$program" status && return ;;
    esac
    if [[ $current != -* ]]; then
        case $COMP_CWORD:$previous in
        1:*) echo status doctor down reload kick exec init client server bench ;;
        2:client) echo add set list show renew revoke ;;
        2:server) echo renew upgrade ;;
        *:--dir | *:--days | *:--group | *:--subnet) ;;
        *)
            case ${COMP_WORDS[1]}:${COMP_WORDS[2]} in
            status:* | down:* | reload:* | doctor:*) _vpn_names 6 "$program" status ;;
            kick:*) _vpn_names 10 "$program" status ;;
            client:show | client:renew | client:revoke | client:set) _vpn_site_clients "$program" ;;
            esac
            ;;
        esac
        return
    fi
    case ${command[0]} in
    client | server) command+=("${COMP_WORDS[2]}") ;&
    status | doctor | down | reload | kick | init | bench)
        "$program" "${command[@]}" --help | grep -o -e '--[a-z][a-z-]*'
        ;;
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
