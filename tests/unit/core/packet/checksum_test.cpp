#include "core/packet/checksum.hpp"

#include <doctest/doctest.h>

#include "tests/unit/support/packets.hpp"

namespace vpn::test {
namespace {

TEST_CASE("the checksum of RFC 1071's example") {
    const Buffer bytes{0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7};
    CHECK(fold(sum_bytes(bytes)) == 0xddf2);
    CHECK(checksum_for(sum_header(bytes)) == 0x220d);
}

TEST_CASE("folding brings every carry round") {
    CHECK(fold(0) == 0);
    for (const Sum sum :
         {Sum{0xffff}, Sum{0x10000}, Sum{0x1ffff}, Sum{0xffffffff}, Sum{0x1fffeffff}, ~Sum{0}, ~Sum{0} - 1}) {
        CHECK(fold(sum) == (sum - 1) % 0xffff + 1);
    }
}

TEST_CASE("every summing routine is right at every size and alignment, and copies just its bytes") {
    const Buffer noise = random_payload(400);
    for (const SumRoutines& routines : sum_routines()) {
        CAPTURE(std::string{routines.name});
        for (std::size_t size = 0; size <= 300; ++size) {
            const Bytes bytes = Bytes{noise}.subspan(size % 67, size);
            Buffer copy(size + 2, 0xee);
            Buffer expected;
            Writer{expected}.u8(0xee).bytes(bytes).u8(0xee);
            REQUIRE(fold(routines.sum_bytes(bytes)) == plain_sum(bytes));
            REQUIRE(fold(routines.copy_and_sum(bytes, &copy[1])) == plain_sum(bytes));
            REQUIRE(copy == expected);
        }
    }
}

TEST_CASE("no summing routine overflows on the largest input") {
    Buffer bytes(128 * std::size_t{1024}, 0xff);
    bytes[77] = 0x12;
    for (const SumRoutines& routines : sum_routines()) CHECK(fold(routines.sum_bytes(bytes)) == plain_sum(bytes));
}

}  // namespace
}  // namespace vpn::test
