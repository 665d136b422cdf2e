#!/bin/bash
# Installs what is missing from the named sections of tests/setup/packages.txt, without starting or enabling any service.
#   tests/install.sh build demo lint test
set -euo pipefail

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian: install the equivalents of tests/setup/packages.txt ($*) yourself." >&2
    exit 0
fi

wanted() {
    awk -v sections=" $* " -v architecture="$(dpkg --print-architecture)" '
        /^\[/ { chosen = index(sections, " " substr($1, 2, length($1) - 2) " "); next }
        chosen && /^[a-z0-9]/ && (NF == 1 || $2 == architecture) { print $1 }' "$(dirname "$(realpath "$0")")/packages.txt"
}

missing=()
for package in $(wanted "$@"); do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
        missing+=("$package")
done
((${#missing[@]})) || exit 0
if ((EUID != 0)); then
    echo "Missing packages: ${missing[*]}. Run this again with sudo to install them." >&2
    exit 1
fi

temporary=()
trap 'rm -f "${temporary[@]}"' EXIT
if [[ ! -e /usr/sbin/policy-rc.d ]]; then
    temporary+=(/usr/sbin/policy-rc.d)
    install -m 755 <(printf '#!/bin/sh\nexit 101\n') /usr/sbin/policy-rc.d
fi
temporary+=(/run/systemd/system-preset/00-vpn-tests.preset)
install -D -m 644 <(echo 'disable *') "${temporary[-1]}"

echo "Installing ${missing[*]}"
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove "${missing[@]}" \
    </dev/null >/dev/null
