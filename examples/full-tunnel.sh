#!/bin/sh
# All of a laptop's traffic leaves through the server, and none leaves any other way, even if the tunnel fails.
#
#   server$ sudo examples/full-tunnel.sh KEY               # makes KEY if there is none; copy it to the laptop
#   laptop$ sudo examples/full-tunnel.sh KEY SERVER [DNS]  # without a name server, the server answers
#   either$ sudo vpn down full
set -eu
key=${1:?usage: $0 KEY [SERVER [DNS]]}

if [ $# -eq 1 ]; then
    [ -e "$key" ] || vpn --genkey secret "$key"
    vpn --name full --secret "$key" --nat --daemon --wait
else
    vpn --name full --secret "$key" --remote "$2" --redirect-gateway ${3:+--dhcp-option DNS "$3"} \
        --kill-switch --daemon --wait
fi
vpn status full
