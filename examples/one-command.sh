#!/bin/sh
# Sends one command's traffic through a tunnel, and leaves the rest of the machine as it is.
#
#   examples/one-command.sh work.ovpn curl https://intranet.example.com/
set -u
profile=${1:?usage: $0 PROFILE COMMAND...}
shift

# The command starts once the tunnel is up, has no other way out, and gives its exit status to `vpn exec`.
exec vpn exec --config "$profile" -- "$@"
