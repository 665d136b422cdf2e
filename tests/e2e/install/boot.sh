#!/bin/sh
# Runs as PID 1 of new PID, mount, IPC and cgroup namespaces on a test host, and becomes a systemd that knows only the
# units in /run/units. Of what belongs to the real machine, it can write to nothing but its own control group.
set -eu
[ $$ = 1 ]

mount -t tmpfs tmpfs /usr/local/bin
install "$VPN" /usr/local/bin/vpn

mount -t proc proc /proc
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
mount -o remount,bind,ro /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
for folder in /dev /tmp /var; do mount -t tmpfs -o mode=755 tmpfs $folder; done
mkdir /dev/net /var/tmp
mknod -m 666 /dev/null c 1 3
mknod -m 666 /dev/urandom c 1 9
mknod -m 666 /dev/net/tun c 10 200
mount -o remount,bind,ro /

# The manager's log and the units' join this script's output.
mkfifo /dev/kmsg
cat 0<>/dev/kmsg &
mkdir -p /run/units/service.d
printf '[Service]\nStandardOutput=file:/dev/kmsg\n' >/run/units/service.d/log.conf
for target in default sysinit; do printf '[Unit]\nDefaultDependencies=no\n' >/run/units/$target.target; done

exec setpriv --bounding-set -sys_boot,-sys_module,-sys_time \
    env -i container=test SYSTEMD_UNIT_PATH=/run/units SYSTEMD_GENERATOR_PATH=/run/none \
    /lib/systemd/systemd --log-target=kmsg --show-status=no
