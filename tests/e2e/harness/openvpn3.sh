#!/bin/sh
# openvpn3.sh ROOT PROFILE: connects with Debian's OpenVPN 3 client, which has the core of the official phone apps, and
# prints its log. It is a set of D-Bus services, so it gets a bus and a root folder of its own.
set -eu

root=/run/openvpn3/root
mkdir -p $root /run/openvpn3/upper /run/openvpn3/work
mount -t overlay -o "lowerdir=$1,upperdir=/run/openvpn3/upper,workdir=/run/openvpn3/work" overlay $root
cp "$2" $root/profile.ovpn
cd $root
for folder in dev proc sys; do mount --rbind /$folder $folder; done
mkdir -p run/dbus var/lib/openvpn3/configs
printf '%s\n' root:x:0:0::/:/bin/false messagebus:x:101:101::/:/bin/false _openvpn:x:102:102::/:/bin/false >etc/passwd
printf '%s\n' root:x:0: messagebus:x:101: _openvpn:x:102: >etc/group
cp /proc/sys/kernel/random/boot_id etc/machine-id && sed -i s/-//g etc/machine-id
chown -R 102:102 var/lib/openvpn3
touch etc/resolv.conf
sed -i '/^Exec=/s|$| --resolv-conf /etc/resolv.conf|' usr/share/dbus-1/system-services/net.openvpn.v3.netcfg.service
chmod u+s usr/lib/dbus-1.0/dbus-daemon-launch-helper

chroot . dbus-daemon --system --fork --nosyslog
# It aborts noisily when its bus is killed first.
chroot . /usr/libexec/openvpn3-linux/openvpn3-service-log --log-level 6 --log-file /dev/stdout --idle-exit 0 2>/dev/null &
chroot . openvpn3 session-start --config /profile.ovpn --background
wait
