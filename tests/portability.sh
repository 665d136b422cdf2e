#!/bin/bash
# Builds and tests in the ways that CI has no time for. It installs nothing: what it fetches goes under build/.
#   tests/portability.sh [CHECK...]      all by default; they need Debian, and some tests need root
#
#   oldest     what Ubuntu 22.04 has: GCC 11, CMake 3.22, OpenSSL 3.0.2, fmt 8 and Asio 1.18; needs micromamba
#   latest     clang, without most optional libraries, against conda-forge's OpenSSL, Asio, CLI11, fmt and ISA-L;
#              needs clang and micromamba
#   aarch64    Debian's cross compiler, with the unit tests under qemu-user
#   arm32      compiles for 32-bit ARM; needs clang
#   musl       compiles against musl's headers
#   portable   the static program, which must need only the C library and still carry a tunnel
#   tsan       the threaded unit tests, and tunnels with several workers, under ThreadSanitizer
set -euo pipefail
cd "$(dirname "$0")/.."

work=$PWD/build/portability
mkdir -p "$work"
release=bookworm
native=$(dpkg --print-architecture)

# build NAME PRESET [CMAKE_ARGUMENT...]. Unoptimised, since this is about compiling and behaving, not about speed.
build() {
    local folder=$work/$1 preset=$2
    shift 2
    cmake --preset "$preset" -B "$folder" --log-level=WARNING -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=20 \
        -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 "$@" >/dev/null
    cmake --build "$folder" --parallel "${JOBS:-$(nproc)}" --target "${TARGET:-all}" -- --quiet -k 0
}

carry_tunnels() {
    VPN=$work/$1/vpn /usr/bin/python3 -B -m pytest --quiet tests/e2e/commands/test_site_tunnels.py
}

# from_conda PREFIX PACKAGE...
from_conda() {
    [[ -d $1 ]] || micromamba create --yes --quiet --override-channels -c conda-forge --prefix "$@"
    micromamba list --prefix "$1" | grep -E '^ *(openssl|asio|cli11|fmt|cmake) '
}

# from_debian ROOT SUITE ARCHITECTURE PACKAGE... For this machine's own release and architecture, only what it lacks.
from_debian() {
    local root=$1 done=$1/.has-$4 status=/dev/null link
    [[ -e $done ]] && return
    [[ $2 == "$release" && $3 == "$native" ]] && status=/var/lib/dpkg/status
    STATUS=$status tests/setup/unpack_root.sh "$@"
    while read -r link; do ln -sfn "$root$(readlink "$link")" "$link"; done < <(find "$root" -type l -lname '/*' ! -lname "$root/*")
    touch "$done"
}

# test_against PREFIX NAME [CMAKE_ARGUMENT...]
test_against() {
    build "$2" dev -DCMAKE_PREFIX_PATH="$1" -DOPENSSL_ROOT_DIR="$1" -DCMAKE_EXE_LINKER_FLAGS="-L$1/lib -Wl,-rpath,$1/lib" "${@:3}"
    ctest --test-dir "$work/$2" --output-on-failure
    carry_tunnels "$2"
}

check_oldest() (
    local prefix=$work/conda-oldest root=$work/oldest-root
    from_conda "$prefix" openssl=3.0.2 cmake=3.22 fmt=8.1 nlohmann_json=3.10.5
    from_debian "$root/gcc" "$release" "$native" g++-11
    from_debian "$root/asio" bullseye "$native" libasio-dev
    mkdir -p "$root/include" && ln -sft "$root/include" "$root"/asio/usr/include/asio*
    # shellcheck disable=SC2317  # build calls it
    cmake() { "$prefix/bin/cmake" "$@"; }
    test_against "$prefix" oldest -DCMAKE_CXX_COMPILER="$root/gcc/usr/bin/g++-11" -DASIO_INCLUDE_DIR="$root/include"
)

check_latest() {
    from_conda "$work/conda" openssl asio cli11 fmt isa-l
    test_against "$work/conda" latest -DCMAKE_CXX_COMPILER=clang++ -DVPN_WITH_IPSEC_MB=OFF -DVPN_WITH_LZO=OFF \
        -DVPN_WITH_PKCS11=OFF -DVPN_WITH_QRENCODE=OFF
}

# cross_build NAME ARCHITECTURE TRIPLET [CMAKE_ARGUMENT...]
cross_build() {
    local root=$work/$1-root libraries
    # The libraries of tests/setup/packages.txt that are not limited to one architecture.
    mapfile -t libraries < <(grep -E '^(lib.*|nlohmann.*|doctest)-dev$' tests/setup/packages.txt | grep -v clang)
    from_debian "$root" "$release" "$2" libc6-dev libstdc++-12-dev "${libraries[@]}"
    PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$root/usr/lib/$3/pkgconfig \
        build "$1" dev -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="${3%%-*}" -DCMAKE_SYSROOT="$root" \
        -DCMAKE_LIBRARY_ARCHITECTURE="$3" -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE,PACKAGE}=ONLY \
        -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER "${@:4}"
}

check_aarch64() (
    local tools=$work/aarch64-tools
    from_debian "$tools" "$release" "$native" g++-aarch64-linux-gnu qemu-user-static
    # This linker script names its files by their installed paths.
    sed -i 's|/usr/aarch64-linux-gnu/lib/||g' "$tools/usr/aarch64-linux-gnu/lib/libc.so"
    export PATH=$tools/usr/bin:$PATH LD_LIBRARY_PATH=$tools/usr/lib/x86_64-linux-gnu QEMU_LD_PREFIX=$work/aarch64-root
    cross_build aarch64 arm64 aarch64-linux-gnu -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
        -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64-static
    qemu-aarch64-static "$work/aarch64/vpn" --version
    # The other layers' tests need seccomp, nftables and socket options that qemu-user does not pass on.
    ctest --test-dir "$work/aarch64" --output-on-failure --exclude-regex '^(platform|app|fuzz_helper)$'
)

compile_only=(-DVPN_TESTS=OFF -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY)

check_arm32() {
    TARGET=vpn_app cross_build arm32 armhf arm-linux-gnueabihf "${compile_only[@]}" -DCMAKE_CXX_COMPILER=clang++ \
        -DCMAKE_CXX_COMPILER_TARGET=arm-linux-gnueabihf
}

# Debian has no C++ library for musl. GCC's will do for compiling, given the few names of glibc's that it uses.
check_musl() {
    local root=$work/musl-root flags folder
    from_debian "$root" "$release" "$native" musl-dev
    cat >"$root/glibc_names.h" <<'END'
#define __GLIBC_PREREQ(major, minor) 0
typedef struct __locale_struct* __locale_t;
enum { _ISupper, _ISlower, _ISalpha, _ISdigit, _ISxdigit, _ISspace, _ISprint, _ISgraph, _ISblank, _IScntrl, _ISpunct };
#include <bits/c++config.h>
#undef _GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT
#undef _GLIBCXX_USE_PTHREAD_MUTEX_CLOCKLOCK
#undef _GLIBCXX_USE_PTHREAD_RWLOCK_CLOCKLOCK
END
    echo 'extern "C" char __libc_single_threaded;' | install -D -m 644 /dev/stdin "$root/extra/sys/single_threaded.h"
    flags="-I$root/extra -nostdinc -include $root/glibc_names.h"
    for folder in /usr/include/c++/* /usr/include/*/c++/* "$root"/usr/include/*-musl "$(g++ -print-file-name=include)"; do
        flags+=" -isystem $folder"
    done
    flags+=" -idirafter /usr/include/$(g++ -print-multiarch) -idirafter /usr/include"
    TARGET=vpn_app build musl dev "${compile_only[@]}" -DCMAKE_CXX_FLAGS="$flags" -DCMAKE_LIBRARY_ARCHITECTURE="$(g++ -print-multiarch)"
}

check_portable() {
    build portable portable
    if readelf --dynamic "$work/portable/vpn" | grep NEEDED | grep -vE '\[(libc|libm|libresolv|ld-linux[-_a-z0-9]*)\.so'; then
        echo "The portable program needs more than the C library." >&2
        return 1
    fi
    carry_tunnels portable
}

check_tsan() {
    build tsan tsan
    ctest --test-dir "$work/tsan" --output-on-failure --tests-regex '^(core|app)$'
    VPN=$work/tsan/vpn /usr/bin/python3 -B -m pytest --quiet -n 4 tests/e2e/server \
        tests/e2e/tunnel/test_secret.py tests/e2e/interop/test_rekeying.py
}

checks=(oldest latest aarch64 arm32 musl portable tsan)
(($#)) || set -- "${checks[@]}"
for check; do
    [[ " ${checks[*]} " == *" $check "* ]] || { echo "usage: $0 [CHECK...], of: ${checks[*]}" >&2 && exit 2; }
    echo "== $check"
    "check_$check"
done
echo "All passed."
