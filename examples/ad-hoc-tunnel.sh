#!/bin/sh
# A tunnel between two machines that share one key file, with no other set-up.
#
#   server$ sudo examples/ad-hoc-tunnel.sh KEY           # makes KEY if there is none; copy it to the laptop
#   laptop$ sudo examples/ad-hoc-tunnel.sh KEY SERVER
#   either$ sudo vpn down ad-hoc
set -eu
key=${1:?usage: $0 KEY [SERVER]}

if [ $# -eq 1 ]; then
    [ -e "$key" ] || vpn --genkey secret "$key"
    vpn --name ad-hoc --secret "$key" --daemon --wait
else
    # --wait returns once the tunnel carries traffic, so the ping needs no sleep.
    vpn --name ad-hoc --secret "$key" --remote "$2" --daemon --wait
    ping -c 1 10.8.0.1
fi
vpn status ad-hoc
