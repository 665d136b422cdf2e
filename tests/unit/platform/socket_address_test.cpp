#include "platform/socket_address.hpp"

#include <doctest/doctest.h>

using namespace vpn;

TEST_CASE("an IPv4 endpoint survives a dual-stack socket") {
    const Endpoint endpoint = Endpoint::parse("192.0.2.1:1194").value();
    const platform::SocketAddress mapped{endpoint, Family::v6};
    CHECK(mapped.get()->sa_family == AF_INET6);
    CHECK(mapped.endpoint() == endpoint);
    CHECK(platform::SocketAddress{endpoint}.endpoint() == endpoint);
}
