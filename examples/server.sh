#!/bin/sh
# Makes this machine a VPN server that carries all its clients' traffic, and writes a profile for each client:
#
#     sudo examples/server.sh vpn.example.com alice bob
#
# Copy NAME.ovpn to each device, for vpn or any OpenVPN app. Run it again with new names to add clients.
set -eu
host=${1:?usage: server.sh PUBLIC_NAME_OR_ADDRESS CLIENT...}
shift
umask 077 # a profile holds its client's private key
set -C    # and is never overwritten

[ -d site ] || vpn init site --host "$host" --full-tunnel
for name in "$@"; do
    vpn client add "$name" --dir site >"$name.ovpn"
done

vpn status site >/dev/null 2>&1 || vpn --config site/server.conf --name site --daemon --wait --log-append site.log
vpn status site

cat <<EOF

Shut a client out:           vpn client revoke NAME --dir site
Apply edits to server.conf:  vpn reload site
Stop:                        vpn down site
EOF
