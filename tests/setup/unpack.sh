#!/bin/bash
# Unpacks into build/unpacked the packages of tests/setup/packages.txt that tests need but must not be installed.
set -euo pipefail
cd "$(dirname "$0")/../.."
command -v apt-get >/dev/null || exit 0

section() {
    awk -v name="[$1]" '/^\[/ { chosen = $1 == name; next } chosen && /^[a-z0-9]/' tests/setup/packages.txt
}
mapfile -t overlays < <(section unpack)
mapfile -t newer < <(section trixie)

root=build/unpacked/trixie
if [[ $(cat $root/packages 2>/dev/null) != "${newer[*]}" ]]; then
    rm -rf $root
    tests/setup/unpack_root.sh $root 'trixie trixie-backports' "$(dpkg --print-architecture)" "${newer[@]}"
    echo "${newer[*]}" >$root/packages
fi

cd build/unpacked
for package in "${overlays[@]}"; do
    [[ -d $package ]] && continue
    download=(apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package")
    "${download[@]}" || { apt-get update -qq && "${download[@]}"; }
    dpkg-deb --extract "$package"_*.deb "$package.part"
    mv "$package.part" "$package"
    rm "$package"_*.deb
done
