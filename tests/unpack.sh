#!/bin/bash
# Unpacks the packages under [unpack] in tests/packages.txt into build/unpacked. Installing them would take over this
# machine's resolv.conf, so tests lay them over a throwaway host's /usr instead.
set -euo pipefail
cd "$(dirname "$0")/.."

command -v apt-get >/dev/null || exit 0
mapfile -t packages < <(awk '/^\[/ { chosen = $1 == "[unpack]"; next } chosen && /^[a-z0-9]/' tests/packages.txt)
mkdir -p build/unpacked
cd build/unpacked

for package in "${packages[@]}"; do
    [[ -d $package ]] && continue
    download=(apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package")
    "${download[@]}" || { apt-get update -qq && "${download[@]}"; }
    dpkg-deb --extract "$package"_*.deb "$package.part"
    mv "$package.part" "$package"
    rm "$package"_*.deb
done
