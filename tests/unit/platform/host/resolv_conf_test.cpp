#include "platform/host/resolv_conf.hpp"

#include "core/base/text.hpp"
#include "platform/files.hpp"
#include "platform/host/dns.hpp"
#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {
namespace {

DnsSettings one_resolver(std::string_view address) {
    return {.servers = {{test::ip(address)}}};
}

std::string without_block_of(std::string_view file, const std::string& owner) {
    return remove_resolver_blocks(file, [&](const std::string& found) { return found == owner; });
}

std::string lines_in_force(std::string_view file) {
    std::string lines;
    for (const std::string_view line : split(file, '\n')) {
        if (!line.starts_with('#')) lines += std::string{line} + ";";
    }
    return lines;
}

}  // namespace

TEST_CASE("resolv.conf comes back byte for byte") {
    for (const char* original :
         {"", "\n", "nameserver 192.168.1.1", "# hello\r\n\tnameserver\t::1\r\n\noptions ndots:2\n"}) {
        const std::string edited = add_resolver_block(original, "a", one_resolver("10.8.0.1"));
        CHECK(lines_in_force(edited).starts_with("nameserver 10.8.0.1;"));
        CHECK(add_resolver_block(edited, "a", one_resolver("10.8.0.1")) == edited);
        CHECK(without_block_of(edited, "a") == original);
    }
}

TEST_CASE("the host's servers are silenced unless the domains are split") {
    const std::string original = "nameserver 192.168.1.1\nsearch home\noptions edns0\n";
    DnsSettings settings = one_resolver("10.8.0.1");
    settings.search_domains = {"corp"};
    CHECK(lines_in_force(add_resolver_block(original, "a", settings)) ==
          "nameserver 10.8.0.1;search corp home;options edns0;");
    settings.routed_domains = {"corp"};
    CHECK(lines_in_force(add_resolver_block(original, "a", settings)) ==
          "nameserver 10.8.0.1;nameserver 192.168.1.1;search corp home;options edns0;");
}

TEST_CASE("two tunnels leave resolv.conf in either order") {
    const std::string original = "nameserver 192.168.1.1\n";
    const std::string both =
        add_resolver_block(add_resolver_block(original, "a", one_resolver("10.1.0.1")), "b", one_resolver("10.2.0.1"));
    CHECK(lines_in_force(both) == "nameserver 10.2.0.1;");
    CHECK(lines_in_force(without_block_of(both, "a")) == "nameserver 10.2.0.1;");
    CHECK(lines_in_force(without_block_of(both, "b")) == "nameserver 10.1.0.1;");
    CHECK(without_block_of(without_block_of(both, "a"), "b") == original);
}

TEST_CASE("repair removes the blocks of dead tunnels only") {
    const TemporaryFolder folder;
    const Fd alive = lock_file(folder.file("alive"));
    lock_file(folder.file("dead"));
    const std::string kept = add_resolver_block("nameserver ::1\n", folder.file("alive"), one_resolver("10.1.0.1"));
    std::string all = add_resolver_block(kept, folder.file("dead"), one_resolver("10.2.0.1"));
    all = add_resolver_block(all, folder.file("gone-with-the-reboot"), one_resolver("10.3.0.1"));
    overwrite_file(folder.file("resolv.conf"), all);
    repair_resolv_conf(folder.file("resolv.conf"));
    CHECK(read_file(folder.file("resolv.conf")) == kept);
}

TEST_CASE("a domain cannot carry a line or a flag") {
    CHECK(is_domain_name("corp.example-1.com"));
    for (const char* text : {"", "a\nnameserver 1.1.1.1", "a b", "--help", "~.", "a..b", "$(id)"})
        CHECK_FALSE(is_domain_name(text));
}

}  // namespace vpn::platform
