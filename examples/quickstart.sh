#!/bin/bash
# Builds vpn, joins two throwaway network namespaces by a tunnel, and shows a ping and a transfer rate.
# The machine's own network is not touched. Set VPN to use a binary that is already built.
set -euo pipefail
top=$(realpath "$(dirname "$0")/..")

if ((EUID != 0)); then
    echo "This makes network namespaces, which needs root: sudo $0" >&2
    exit 1
fi

"$top/tests/install.sh" demo
if [[ -z ${VPN-} ]]; then
    "$top/tests/install.sh" build
    echo "Building; the first time takes a few minutes."
    cmake -S "$top" --preset release --log-level=WARNING >/dev/null
    cmake --build "$top/build/release" --target vpn --parallel "$(nproc)"
    VPN=$top/build/release/vpn
fi
VPN=$(realpath "$VPN")

folder=$(mktemp -d)
server=vpn-server-$$
laptop=vpn-laptop-$$
clean_up() {
    for host in $laptop $server; do
        ip netns pids "$host" | xargs -r kill || true
    done
    wait
    ip netns delete $laptop || true
    ip netns delete $server || true
    rm -rf "$folder"
} 2>/dev/null
trap clean_up EXIT
cd "$folder"
mkdir bin && ln -s "$VPN" bin/vpn
export PATH=$folder/bin:$PATH VPN_RUNTIME_DIR=$folder/run

# Shows a command as if typed on one of the two hosts, and runs it there.
on() {
    local name=$1
    shift
    printf '\n%s$ %s\n' "$name" "$*"
    ip netns exec "${!name}" "$@"
}

ip netns add $server
ip netns add $laptop
ip -n $server link add eth0 type veth peer name eth0 netns $laptop
ip -n $server address add 192.0.2.1/24 dev eth0
ip -n $laptop address add 192.0.2.2/24 dev eth0
for host in $server $laptop; do
    ip -n "$host" link set lo up
    ip -n "$host" link set eth0 up
done

on server vpn --genkey secret key
on server vpn --secret key --daemon --wait --log server.log
on laptop vpn --remote 192.0.2.1 --secret key --daemon --wait --log laptop.log
cat laptop.log
on laptop ping -c 3 -i 0.2 10.8.0.1

ip netns exec $server iperf3 --server --one-off >/dev/null &
until ip netns exec $server ss -Htln 'sport = 5201' | grep -q .; do
    kill -0 $!
    sleep 0.05
done
on laptop iperf3 --client 10.8.0.1 --time 3 --interval 0 --congestion cubic | grep -E '^$|laptop|receiver'

printf '\nThe tunnel works. The program is %s\n' "$VPN"
