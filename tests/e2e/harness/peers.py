"""OpenVPN 2.7 and OpenVPN 3, which run from the unpacked Debian 13 that tests/setup/unpack.sh makes."""

from pathlib import Path

from .host import Host
from .process import Process

TRIXIE = Path(__file__).parents[3] / "build/unpacked/trixie"


def launcher(program: str) -> str:
    """A shell command that runs one of that release's programs with its own loader and libraries."""
    loader = next(TRIXIE.glob("usr/lib/*/ld-linux*.so.*"), None)
    if not loader:
        return "echo 'run tests/setup/unpack.sh first' >&2; exit 127"
    return (f"OPENSSL_MODULES={loader.parent}/ossl-modules "
            f'exec {loader} --library-path {loader.parent} {TRIXIE}{program} "$@"')


def start_openvpn3(host: Host, profile: str) -> Process:
    """The profile must hold its keys inline."""
    return host.start(f"{Path(__file__).with_name('openvpn3.sh')} {TRIXIE} {profile}")
