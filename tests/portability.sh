#!/bin/bash
# Builds and tests in the ways that CI has no time for. It installs nothing: what it fetches goes under build/.
#   tests/portability.sh [latest] [aarch64] [portable] [tsan]      all four by default; some tests need root
#
#   latest     clang, without the optional libraries, against conda-forge's OpenSSL, Asio, CLI11 and fmt;
#              needs clang and micromamba
#   aarch64    Debian's cross compiler, with the unit tests under qemu-user; needs Debian
#   portable   the static program, which must need only the C library and still carry a tunnel
#   tsan       the threaded unit tests, and tunnels with several workers, under ThreadSanitizer
set -euo pipefail
cd "$(dirname "$0")/.."

work=$PWD/build/portability
mkdir -p "$work"

# build NAME PRESET [CMAKE_ARGUMENT...]. Unoptimised, since this is about compiling and behaving, not about speed.
build() {
    local folder=$work/$1 preset=$2
    shift 2
    cmake --preset "$preset" -B "$folder" --log-level=WARNING -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=20 \
        -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 "$@" >/dev/null
    cmake --build "$folder" --parallel "${JOBS:-$(nproc)}" -- --quiet -k 0
}

carry_tunnels() {
    VPN=$work/$1/vpn /usr/bin/python3 -B -m pytest --quiet tests/e2e/provisioning/test_site_tunnels.py
}

check_latest() {
    local prefix=$work/conda
    [[ -d $prefix ]] ||
        micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge openssl asio cli11 fmt
    micromamba list --prefix "$prefix" | grep -E '^ *(openssl|asio|cli11|fmt) '
    build latest dev -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_PREFIX_PATH="$prefix" -DOPENSSL_ROOT_DIR="$prefix" \
        -DCMAKE_EXE_LINKER_FLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib" -DVPN_WITH_IPSEC_MB=OFF -DVPN_WITH_LZO=OFF
    ctest --test-dir "$work/latest" --output-on-failure
    carry_tunnels latest
}

# unpack ROOT ARCHITECTURE STATUS_FILE PACKAGE...: the packages, and what they need beyond those in STATUS_FILE.
unpack() {
    local root=$1 state=$work/apt-$2 package
    local apt=(apt-get -qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "Dir::State=$state"
        -o "Dir::State::status=$3" -o "Dir::Cache=$state" -o APT::Sandbox::User=root -o Debug::NoLocking=1)
    shift 3
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends "$@"
    for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
}

make_aarch64_root() {
    local root=$1 libraries link
    # The libraries of tests/packages.txt that are not limited to one architecture.
    mapfile -t libraries < <(grep -E '^(lib.*|nlohmann.*|doctest)-dev$' tests/packages.txt)
    unpack "$root" arm64 /dev/null libc6-dev libstdc++6 "${libraries[@]}"
    unpack "$root" "$(dpkg --print-architecture)" /var/lib/dpkg/status g++-aarch64-linux-gnu qemu-user-static
    while read -r link; do ln -sfn "$root$(readlink "$link")" "$link"; done < <(find "$root" -type l -lname '/*' ! -lname "$root/*")
    touch "$root/complete"
}

check_aarch64() (
    local root=$work/aarch64-root
    [[ -e $root/complete ]] || make_aarch64_root "$root"
    mkdir -p "$work/tools"
    # Only the cross tools, since the root's other programs are for aarch64.
    find "$root/usr/bin" \( -name 'aarch64-linux-gnu-*' -o -name qemu-aarch64-static \) -exec ln -sft "$work/tools" {} +
    export PATH=$work/tools:$PATH LD_LIBRARY_PATH=$root/usr/lib/x86_64-linux-gnu QEMU_LD_PREFIX=$root
    export PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig
    build aarch64 dev -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_SYSROOT="$root" \
        -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64-static \
        -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE,PACKAGE}=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER
    qemu-aarch64-static "$work/aarch64/vpn" --version
    # The other layers' tests need seccomp, nftables and socket options that qemu-user does not pass on.
    ctest --test-dir "$work/aarch64" --output-on-failure --exclude-regex '^(platform|app|fuzz_helper)$'
)

check_portable() {
    build portable portable
    if readelf --dynamic "$work/portable/vpn" | grep NEEDED | grep -vE '\[(libc|libm|ld-linux[-_a-z0-9]*)\.so'; then
        echo "The portable program needs more than the C library." >&2
        return 1
    fi
    carry_tunnels portable
}

check_tsan() {
    build tsan tsan
    ctest --test-dir "$work/tsan" --output-on-failure --tests-regex '^(core|app)$'
    VPN=$work/tsan/vpn /usr/bin/python3 -B -m pytest --quiet -n 4 tests/e2e/server \
        tests/e2e/tls/test_server.py tests/e2e/tunnel/test_secret.py tests/e2e/interop/test_rekeying.py
}

(($#)) || set -- latest aarch64 portable tsan
for check; do
    [[ $check =~ ^(latest|aarch64|portable|tsan)$ ]] ||
        { echo "usage: $0 [latest] [aarch64] [portable] [tsan]" >&2 && exit 2; }
    echo "== $check"
    "check_$check"
done
echo "All passed."
