#include "platform/host/caller_notes.hpp"

#include <unistd.h>

#include "platform/files.hpp"
#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {

TEST_CASE("notes of callers are bounded, and are not written through a link") {
    const TemporaryFolder folder;
    const IpAddress source = test::ip("::1");
    const Endpoint caller{test::ip("192.0.2.7"), 41000};
    create_file(folder.file("precious"), "kept", private_file);
    REQUIRE(::symlink("precious", folder.file("[AF_INET6]::1:0").c_str()) == 0);

    CallerNotes notes;
    for (std::uint16_t port = 0; port < CallerNotes::most; ++port) notes.add(folder.path(), {source, port}, caller);
    CHECK(read_file(folder.file("[AF_INET6]::1:0")) == "[AF_INET]192.0.2.7:41000");
    CHECK(test::fails_with("refuses", [&] { notes.add(folder.path(), {source, 9999}, caller); }));
    notes.clear();
    CHECK(list_directory(folder.path()) == std::vector<std::string>{"precious"});
    CHECK(read_file(folder.file("precious")) == "kept");
}

}  // namespace vpn::platform
