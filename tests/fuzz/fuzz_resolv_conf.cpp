// A resolv.conf that another program has written, edited in memory by two tunnels.

#include "core/base/text.hpp"
#include "platform/host/resolv_conf.hpp"
#include "tests/fuzz/harness.hpp"

namespace {

using namespace vpn;
using namespace vpn::platform;
using test::require;

std::string without(const std::string& owner, std::string_view text) {
    return remove_resolver_blocks(text, [&](const std::string& found) { return found == owner; });
}

/// The lines from which the C library would take a server.
std::vector<std::string_view> server_lines(std::string_view text) {
    std::vector<std::string_view> lines = split(text, '\n');
    std::erase_if(lines, [](std::string_view line) {
        return !line.starts_with("nameserver ") && !line.starts_with("nameserver\t");
    });
    return lines;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view original = text_of({data, size});
    const DnsSettings full{.servers = {{{Family::v4, {10, 8, 0, 1}}, 53}}, .search_domains = {"corp"}};
    const DnsSettings partial{.servers = {{{Family::v4, {10, 9, 0, 1}}, 53}}, .routed_domains = {"lab"}};

    // Whatever the file holds, ours is then the only server, or with split domains the first.
    const std::string one = add_resolver_block(original, "one", full);
    require(server_lines(one) == std::vector<std::string_view>{"nameserver 10.8.0.1"});
    require(name_servers_in(one) == full.servers);
    const std::string both = add_resolver_block(one, "two", partial);
    require(server_lines(both).at(0) == "nameserver 10.9.0.1");

    // Our own marks are meant to go.
    if (original.find("# vpn:") != std::string_view::npos) return 0;
    require(add_resolver_block(one, "one", full) == one);
    require(without("two", both) == one);
    require(without("one", one) == original);
    require(without("two", without("one", both)) == original);
    // As a kill leaves it, before the file has been cut to length.
    require(without("one", pad_resolver_file(std::string{original}, one.size())) == original);
    require(without("one", pad_resolver_file(one, both.size())) == original);
    return 0;
}
