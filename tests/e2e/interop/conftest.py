"""A test that uses `connect` runs with `vpn` serving stock OpenVPN, 2.6 and 2.7, and with each of those serving it."""

import pytest

from harness.tunnel import Flags, Tunnel

# With these, current releases still speak every format that older ones did.
STOCK = "--verb 3 --providers legacy default --ignore-unknown-option allow-deprecated-insecure-static-crypto " \
        "--allow-deprecated-insecure-static-crypto"


@pytest.fixture(params=["vpn-server", "vpn-client"])
def we_serve(request):
    return request.param == "vpn-server"


@pytest.fixture(params=["openvpn", "openvpn-2.7"])
def stock_program(request):
    return request.param


@pytest.fixture
def connect(server, client, we_serve, stock_program):
    """Starts a Tunnel. `ours` and `stock` are further flags for whichever end runs that program."""

    def start(flags, ours="", stock="", **options):
        stock = f"{STOCK} {stock}"
        if we_serve:
            return Tunnel(server, client, flags + Flags(ours, stock), ("vpn", stock_program), **options)
        return Tunnel(server, client, flags + Flags(stock, ours), (stock_program, "vpn"), **options)

    return start
