#include "platform/host/name_service.hpp"

#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {

TEST_CASE("the host's name servers are those that the C library would ask") {
    using Servers = std::vector<Endpoint>;
    CHECK(listed_name_servers("# nameserver 192.0.2.9\nsearch lan\nnameserver\t127.0.0.53 # stub\r\nnameserver x\n"
                              "nameserver  fe80::1%lo\nnameserver fe80::2%7\nnameserver 192.0.2.4") ==
          Servers{{test::ip("127.0.0.53"), 53}, {test::ip("fe80::1"), 53, 1}, {test::ip("fe80::2"), 53, 7}});
    for (const char* text : {"", "nameserver", "nameserver \n", "options ndots:2\n"}) {
        CHECK(listed_name_servers(text) == Servers{{test::ip("127.0.0.1"), 53}});
    }
}

TEST_CASE("port 53 is not opened without a device to tie it to") {
    CHECK(test::fails_with("no device", [] { open_name_sockets("", test::ip("10.8.0.1")); }));
}

}  // namespace vpn::platform
