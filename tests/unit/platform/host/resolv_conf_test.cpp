#include "platform/host/resolv_conf.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "core/base/text.hpp"
#include "platform/files.hpp"
#include "platform/host/dns.hpp"
#include "platform/host/tunnel_dns.hpp"
#include "platform/process/child.hpp"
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

void die_on_ftruncate() {
    std::array<sock_filter, 4> program{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ftruncate, 0, 1),
                                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog filter{program.size(), program.data()};
    ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0);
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

TEST_CASE("the host's server stays among the three that are asked") {
    const DnsSettings settings{.servers = {{test::ip("10.8.0.1")}, {test::ip("10.8.0.2")}, {test::ip("10.8.0.3")}},
                               .routed_domains = {"corp"}};
    CHECK(lines_in_force(add_resolver_block("nameserver 10.8.0.1\nnameserver 127.0.0.11\n", "a", settings)) ==
          "nameserver 10.8.0.1;nameserver 10.8.0.2;nameserver 127.0.0.11;");
}

TEST_CASE("name servers are read once each, with their port and zone") {
    const std::vector<Endpoint> expected{{test::ip("192.0.2.1"), 53}, {test::ip("fe80::1"), 53, 7}};
    CHECK(name_servers_in("#nameserver ::2\nnameserver\t192.0.2.1\nnameserver x\nnameserver\nnameserver "
                          "192.0.2.1\nnameserver fe80::1%7") == expected);
    CHECK_FALSE(names_remote_server("nameserver 127.0.0.53\nnameserver ::1\n"));
    CHECK(names_remote_server("nameserver 127.0.0.53\nnameserver ::2\n"));
}

TEST_CASE("a kill in the middle of an edit leaves resolv.conf whole") {
    const TemporaryFolder folder;
    const DnsEntry entry{.file = folder.file("resolv.conf"), .owner = "a"};
    for (const char* original : {"nameserver 192.168.1.1\n", "nameserver 192.168.1.1"}) {
        overwrite_file(entry.file, original);
        apply_dns(entry, one_resolver("10.8.0.1"));
        const int status = reap(fork_child([&] {
            die_on_ftruncate();
            remove_dns(entry);
            return 0;
        }));
        REQUIRE(WIFSIGNALED(status));
        CHECK(lines_in_force(read_file(entry.file)) == "nameserver 192.168.1.1;");
        repair_resolv_conf(entry.file);
        CHECK(read_file(entry.file) == original);
    }
}

TEST_CASE("a tunnel outside which queries are blocked takes every name") {
    const TemporaryFolder folder;
    overwrite_file(folder.file("resolv.conf"), "nameserver 192.168.1.1\n");
    Journal journal{folder.path()};
    TunnelDns dns{journal, "tun0", 0, folder.path()};
    DnsSettings settings{.servers = {{test::ip("10.8.0.1")}}, .routed_domains = {"corp"}};
    dns.set(settings);
    CHECK(lines_in_force(read_file(folder.file("resolv.conf"))) == "nameserver 10.8.0.1;nameserver 192.168.1.1;");
    settings.exclusive = true;
    dns.set(settings);
    CHECK(lines_in_force(read_file(folder.file("resolv.conf"))) == "nameserver 10.8.0.1;");
}

TEST_CASE("a domain cannot carry a line or a flag") {
    CHECK(is_domain_name("corp.example-1.com"));
    for (const char* text : {"", "a\nnameserver 1.1.1.1", "a b", "--help", "~.", "a..b", "$(id)"})
        CHECK_FALSE(is_domain_name(text));
}

}  // namespace vpn::platform
