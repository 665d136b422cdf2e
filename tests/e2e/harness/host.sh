#!/bin/sh
# Runs in new network, mount and UTS namespaces. Furnishes them as one test host, then holds them until standard
# input closes, which also happens when the test run is killed. The namespaces have no names, so they go with the
# last process in them.
set -eu

hostname "$1"
mount -t sysfs sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /run
for folder in etc tmp; do
    mkdir -p /run/.$folder/upper /run/.$folder/work
    mount -t overlay -o lowerdir=/$folder,upperdir=/run/.$folder/upper,workdir=/run/.$folder/work overlay /$folder
done
chmod 1777 /tmp
# We started in the lab's folder, which the hosts share although it may lie in /tmp.
mount --no-canonicalize --bind . "$PWD"
rm -f /etc/resolv.conf /etc/hosts
echo "nameserver 127.0.0.1" >/etc/resolv.conf
echo "127.0.0.1 localhost $1" >/etc/hosts
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo 0 >/proc/sys/net/ipv4/ip_forward
ip link set lo up
echo ready

read -r _ || true

# Everything started on this host, daemons and their children included, shares our UTS namespace. Nothing else does.
for _ in 1 2; do
    for process in /proc/[0-9]*; do
        # shellcheck disable=SC3013
        if [ "$process" != /proc/$$ ] && [ "$process/ns/uts" -ef /proc/$$/ns/uts ]; then
            kill -KILL "${process#/proc/}" 2>/dev/null || true
        fi
    done
done
