#include "crypto/encoding.hpp"

#include <doctest/doctest.h>

using namespace vpn;

TEST_CASE("hex and base64 skip white space and refuse anything else") {
    CHECK(crypto::to_hex(bytes_of("vpn")) == "76706e");
    CHECK(crypto::from_hex("76 70\r\n6E") == to_buffer(bytes_of("vpn")));
    CHECK_FALSE(crypto::from_hex("76706"));
    CHECK_FALSE(crypto::from_hex("76xx"));
    CHECK(crypto::to_base64(bytes_of("vpn!")) == "dnBuIQ==");
    CHECK(crypto::from_base64("dnBu\nIQ==\n") == to_buffer(bytes_of("vpn!")));
    CHECK_FALSE(crypto::from_base64("dnBu*Q=="));
}
