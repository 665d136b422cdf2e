#include <doctest/doctest.h>

#include "core/base/address.hpp"
#include "core/base/bytes.hpp"
#include "core/base/text.hpp"

using namespace vpn;

TEST_CASE("a reader that runs off the end stays failed") {
    const Buffer input{1, 2, 3};
    Reader reader{input};
    CHECK(reader.u16() == 0x0102);
    CHECK(reader.u32() == 0);
    CHECK(reader.take(1).empty());
    CHECK_FALSE(reader.ok());
}

TEST_CASE("control characters and broken UTF-8 are escaped, and accents are kept") {
    CHECK(printable("a\nb\x1b[2J") == "a\\x0ab\\x1b[2J");
    CHECK(printable("Zo\xc3\xab") == "Zo\xc3\xab");
    CHECK(printable("\xc2\x9b \xc0\x8a \xe2\x82") == "\\xc2\\x9b \\xc0\\x8a \\xe2\\x82");
}

TEST_CASE("networks know their bounds") {
    const Network network = Network::parse("10.8.1.7/23").value();
    CHECK(network.base().to_string() == "10.8.0.0/23");
    CHECK(network.last().to_string() == "10.8.1.255");
    CHECK(network.last().plus(1).plus(-257).to_string() == "10.8.0.255");
    CHECK(network.contains(*IpAddress::parse("10.8.0.1")));
    CHECK_FALSE(network.contains(*IpAddress::parse("10.8.2.0")));
    CHECK_FALSE(network.contains(*IpAddress::parse("a08::")));
}

TEST_CASE("malformed addresses, masks and endpoints are refused") {
    CHECK_FALSE(Network::parse("10.0.0.0/33"));
    CHECK_FALSE(Network::parse("10.0.0.0/"));
    CHECK_FALSE(IpAddress::parse("255.0.255.0")->prefix_length());
    CHECK(IpAddress::parse("255.255.240.0")->prefix_length() == 20);
    CHECK_FALSE(Endpoint::parse("::1:80"));
    CHECK(Endpoint::parse("[::1]:80")->to_string() == "[::1]:80");
}
