#!/bin/bash
# Unpacks Debian packages, with all that they need, into a folder. It installs nothing, and runs none of their scripts.
#   tests/setup/unpack_root.sh ROOT 'SUITE...' ARCHITECTURE PACKAGE...
# The mirror is this machine's. STATUS may name a dpkg status file, whose packages are then left out.
set -euo pipefail
root=$(realpath --canonicalize-missing "$1") suites=$2 architecture=$3
shift 3

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,archives}/partial "$root"
find_mirror() {
    # shellcheck disable=SC2016  # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | grep -m 1 .
}
mirror=$(find_mirror || { apt-get update -qq && find_mirror; })
for suite in $suites; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >"$state/sources.list"

apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
    -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State=$state"
    -o "Dir::State::status=${STATUS:-/dev/null}" -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)"
    -o Debug::NoLocking=1)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "$@"
for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
