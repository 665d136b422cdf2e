"""Each test here runs twice: with `vpn` serving stock OpenVPN, and with stock OpenVPN serving `vpn`."""

import pytest

from harness.tunnel import Flags, Tunnel

# With these, current releases still speak every format that older ones did.
STOCK = "--verb 3 --providers legacy default --ignore-unknown-option allow-deprecated-insecure-static-crypto " \
        "--allow-deprecated-insecure-static-crypto"


@pytest.fixture(params=["vpn-server", "vpn-client"])
def we_serve(request):
    return request.param == "vpn-server"


@pytest.fixture
def connect(server, client, we_serve):
    """Starts a Tunnel. `ours` and `stock` are further flags for whichever end runs that program."""

    def start(flags, ours="", stock="", **options):
        stock = f"{STOCK} {stock}"
        if we_serve:
            return Tunnel(server, client, flags + Flags(ours, stock), ("vpn", "openvpn"), **options)
        return Tunnel(server, client, flags + Flags(stock, ours), ("openvpn", "vpn"), **options)

    return start
