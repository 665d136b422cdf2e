#!/bin/sh
# Sets up a company on this machine, whose office is 172.16.1.0/24:
#
#     sudo examples/company.sh vpn.example.com
#
# Staff reach the office, the branch and each other, by name too: alice.vpn.internal. The contractor needs a one-time
# code, and reaches only the wiki. Copy NAME.ovpn to each device, for vpn or any OpenVPN app.
set -eu
host=${1:?usage: company.sh PUBLIC_NAME_OR_ADDRESS}

vpn init site --host "$host" --tcp-port 443 --route 172.16.1.0/24 --nat
echo 'allow 172.16.1.10 tcp 443' >site/groups/contractors

vpn client add alice --dir site >alice.ovpn
vpn client add bob --dir site >bob.ovpn
vpn client add carol --group contractors --totp --dir site >carol.ovpn
vpn client add paris --subnet 172.16.2.0/24 --dir site >paris.ovpn

vpn --config site/server.conf --name company --daemon --wait --log-append company.log
vpn doctor company
