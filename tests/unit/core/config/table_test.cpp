#include "core/config/table/table.hpp"
#include "core/base/format.hpp"
#include "core/peering/options_string.hpp"

#include <set>

#include "core/config/push.hpp"
#include "core/config/reference.hpp"
#include "tests/unit/core/config/config_checks.hpp"

using namespace vpn;
using namespace vpn::test;

TEST_CASE("every directive is in the table once, and in the reference") {
    const std::string reference = directive_reference();
    std::set<std::string_view> names;
    for (const options::Subject& subject : options::subjects()) {
        for (const options::Option& option : subject.options) {
            for (const std::string_view each : split(option.name, ' ')) {
                const std::string name{each};
                CAPTURE(name);
                CHECK(names.insert(each).second);
                CHECK(options::find_option(name) == &option);
                CHECK_FALSE(option.help.empty());
                CHECK(reference.find('`' + name) != std::string::npos);
            }
        }
    }
    CHECK(names.size() > 250);
}

TEST_CASE("each directive's help stands alone") {
    // `vpn --help NAME` shows one row. In its opening clause, these words could only point to another.
    const std::set<std::string_view> pointers{"it",   "them", "they", "there",   "here",
                                              "same", "such", "also", "likewise"};
    for (const options::Subject& subject : options::subjects()) {
        for (const options::Option& option : subject.options) {
            if (option.tier != options::Tier::supported) continue;
            const std::string row = fmt::format("{}: {}", option.name, option.help);
            CAPTURE(row);
            const std::string opening = to_lower(option.help.substr(0, option.help.find_first_of(".,;:")));
            for (const std::string_view word : split(opening, ' ')) CHECK_FALSE(pointers.contains(word));
            CHECK_FALSE((opening.starts_with("its ") || opening.starts_with("and ")));
            CHECK(split(option.help, ' ').size() >= 4);
        }
    }
}

TEST_CASE("a refused directive is refused by name, whatever asks for lenience") {
    for (const options::Option& option : options::refused_options.options) {
        for (const std::string_view each : split(option.name, ' ')) {
            std::string name{each};
            if (name.back() == '*') name.back() = 'x';
            for (const std::string& before :
                 Strings{"", "setenv opt ", "setenv FORWARD_COMPATIBLE 1\n", "ignore-unknown-option " + name + "\n"}) {
                check_mentions(refusal_of_text(client_lines + before + name), name + ": not supported");
            }
        }
    }
}

TEST_CASE("an ignored directive gets one note, and a needless one none") {
    for (const options::Option& option : options::ignored_options.options) {
        for (const std::string_view name : split(option.name, ' ')) {
            const std::string line = fmt::format("{} {}\n", name, name == "providers" ? "legacy" : "2");
            CAPTURE(line);
            CHECK(config_from_text(client_lines + line + line).notes.size() ==
                  (option.tier == options::Tier::ignored ? 1 : 0));
        }
    }
    check_mentions(remarks_of(config_from_text(client_lines + "block-outside-dns")), "always blocks other DNS");
}

TEST_CASE("a card's settings get a note where there is no card") {
    for (const std::string& name : Strings{"pkcs11-pin-cache", "pkcs11-protected-authentication"}) {
        check_mentions(remarks_of(config_from_text(client_lines + name + " 1")), name + ": ignored");
    }
}

TEST_CASE("a provider that would not apply is refused by name") {
    check_mentions(refusal_of_text(client_lines + "providers base fips"), "providers: 'fips' is not supported");
}

TEST_CASE("connect-retry-max may stand in a block, and tun-mtu may announce another size") {
    const Config config = config_from_text(
        client_lines + "tun-mtu 1400 1500\n<connection>\nremote b\nconnect-retry-max 3\n</connection>");
    CHECK(config.dial.max_attempts == 3);
    CHECK(config.link.tun_mtu == 1400);
    check_mentions(options_string(config, Transport::udp, "AES-256-GCM", Framing::none), "tun-mtu 1500,");
}

TEST_CASE("an unknown directive is a note only where the file allows it") {
    check_mentions(refusal_of_text(client_lines + "vendor-hint 1"),
                   "test.conf:5: vendor-hint: there is no such directive");
    for (const char* lines : {"setenv opt vendor-hint 1", "ignore-unknown-option a vendor-hint\nvendor-hint 1",
                              "setenv FORWARD_COMPATIBLE 1\n<vendor-hint>\nx\n</vendor-hint>"}) {
        check_mentions(remarks_of(config_from_text(client_lines + lines)), "vendor-hint: ignored");
    }
    CHECK(config_from_text(client_lines + "setenv opt verb 5").log.verbosity == 5);
}

TEST_CASE("a bad value is refused with the value and the fix") {
    check_refusals(client_lines,
                   {
                       {"remote a.example:1194", "a space before the port"},
                       {"remote '$(id)'", "is not a host name"},
                       {"proto sctp", "'sctp' is not a protocol"},
                       {"port 0", "'0' is not a port"},
                       {"verb -1", "'-1' is not a whole number"},
                       {"tun-mtu 70000", "is out of range"},
                       {"keepalive 10 15", "less than twice"},
                       {"dev a/b", "is not an interface name"},
                       {"dev office", "add dev-type"},
                       {"lladdr 02:00:00:00:00", "is not a MAC address"},
                       {"lladdr 02:00:00:00:00:01", "only a tap device"},
                       {"ifconfig 10.0.0.1 255.0.255.0", "is not a netmask"},
                       {"ifconfig 10.0.0.1 10.0.0.1", "cannot be the peer's address"},
                       {"dev tap\nifconfig 10.0.0.1 10.0.0.2", "second argument is a netmask"},
                       {"ifconfig-ipv6 10.0.0.1/8", "is not an IPv6 network"},
                       {"route 10.0.0.300", "'10.0.0.300' is not an IPv4 address"},
                       {"redirect-gateway def2", "'def2' is not understood"},
                       {"client-nat snat 10.1.0.0 255.255.0.0 10.2.0.1", "give the network's address, 10.2.0.0"},
                       {"dhcp-option DNS resolver", "is not a DNS server's address"},
                       {"dns server 200 address 10.0.0.1", "is not a priority"},
                       {"dns search-domains a..b", "is not a domain name"},
                       {"cipher AES-265-GCM", "did you mean AES-256-GCM?"},
                       {"data-ciphers AES-256-GCM:AES-128-GMC", "'AES-128-GMC' is not a cipher"},
                       {"data-ciphers AES-256-XTS", "no usable cipher"},
                       {"auth SHA265", "did you mean SHA256?"},
                       {"key-method 1", "only method 2"},
                       {"cipher BF-CBC\nkeysize 256", "only 128-bit keys"},
                       {"comp-lzo\nallow-compression no", "forbids"},
                       {"compress migrate", "for a server"},
                       {"peer-fingerprint 00:11", "not a SHA-256 fingerprint"},
                       {"tls-version-min 1.4", "'1.4' is not understood"},
                       {"tls-version-max 1.1", "below tls-version-min"},
                       {"http-proxy proxy 8080 keys/login ntlm2", "NTLM is not supported"},
                       {"http-proxy-option CUSTOM-HEADER 'a b' c", "not a header's name"},
                       {"up /bin/true", "add script-security 2"},
                       {"script-security 2\nup ''", "the command is empty"},
                       {"setenv a=b c", "not a variable's name"},
                       {"name ../x", "not a tunnel's name"},
                       {"metrics everywhere", "not an address and port"},
                       {"management-hold", "no management interface"},
                       {"management-client", "no management interface"},
                       {"management-signal", "no management interface"},
                       {"management-forget-disconnect", "no management interface"},
                       {"management-query-remote", "no management interface"},
                       {"management-query-proxy", "no management interface"},
                       {"compat-mode 2.4", "'2.4' is not a version"},
                       {"compat-mode 2.4.x", "'2.4.x' is not a version"},
                       {"management 127.0.0.1 7505\nmanagement-client-user root", "cannot tell who connects"},
                       {"iroute 10.0.0.0 255.0.0.0", "a setting for one client"},
                       {"peer-id 1", "only a server's push"},
                   });
}

TEST_CASE("an empty argument does not switch a guard off") {
    for (const std::string& name : Strings{"client-config-dir", "capath", "remote-cert-eku", "chroot",
                                           "management-client-user", "management-client-group"}) {
        check_mentions(refusal_of_text(server_lines + name + " ''"), name + ": the argument is empty");
    }
}

TEST_CASE("an argument that is empty or has no effect gets a note, where that is safe") {
    for (const std::string& name :
         Strings{"tls-cipher", "tls-ciphersuites", "tls-groups", "ecdh-curve", "user", "group"}) {
        check_mentions(remarks_of(config_from_text(server_lines + name + " ''")), name + ": the argument is empty");
    }
    check_mentions(remarks_of(config_from_text(client_lines + "proto tcp\nhttp-proxy proxy 8080 auto ntlm")),
                   "the method after auto is ignored");
}

TEST_CASE("compat-mode weakens only what that version needs") {
    const auto ciphers_for = [](const std::string& version) {
        return config_from_text(server_lines + "data-ciphers AES-256-GCM\ncipher AES-128-CBC\ncompat-mode " + version)
            .data.ciphers;
    };
    CHECK(ciphers_for("2.4.12") == Strings{"AES-256-GCM", "AES-128-CBC"});
    CHECK(ciphers_for("2.5.0") == Strings{"AES-256-GCM"});

    using crypto::TlsVersion;
    const auto oldest_tls = [](const std::string& lines) {
        return config_from_text(client_lines + lines).tls.settings.min_version;
    };
    CHECK(oldest_tls("compat-mode 2.3.6") == TlsVersion::v1_0);
    CHECK(oldest_tls("compat-mode 2.3.7") == TlsVersion::v1_2);
    CHECK(oldest_tls("compat-mode 2.3.6\ncompat-mode 2.3.10") == TlsVersion::v1_2);
    CHECK(oldest_tls("tls-version-min 1.3\ncompat-mode 2.3.6") == TlsVersion::v1_3);
    CHECK(oldest_tls("compat-mode 2.3.6\ntls-version-min 1.3") == TlsVersion::v1_3);
}

TEST_CASE("a server cannot echo without bound") {
    const Config own = config_from_text(client_lines + "echo my \"own text\"");
    CHECK(own.echoes == Strings{"my own text"});
    Strings pushed(1000, "echo again");
    pushed.front() = "echo " + std::string(1025, 'x');
    const Config config = apply_push(own, pushed);
    CHECK(config.echoes == Strings(256, "again"));
    check_mentions(remarks_of(config), "the limit is 256 lines");
}

TEST_CASE("our own flags reach the configuration") {
    const Config config = config_from_flags(
        "--secret keys/k --remote a --threads 2 --no-moderation --no-offload checksum gro --nat --kill-switch "
        "--metrics 9176 --wait 5 --name lab --script-timeout 7 --mark 0x10 --bind-dev eth1");
    const Offloads& offloads = config.process.offloads;
    CHECK((offloads.gso && !offloads.gro && !offloads.checksum && !offloads.tso && !offloads.uso));
    CHECK((config.routing.nat && config.routing.kill_switch && config.process.daemon));
    CHECK(config.process.threads == 2);
    CHECK_FALSE(config.process.moderation);
    CHECK(config.process.metrics == Endpoint::parse("127.0.0.1:9176"));
    CHECK(config.process.wait == 5s);
    CHECK(config.process.name == "lab");
    CHECK(config.scripts.time_limit == 7s);
    CHECK(config.socket.mark == 16);
    CHECK(config.socket.bind_device == "eth1");
}

TEST_CASE("NetworkManager's command line is understood") {
    const Config config = config_from_flags(
        "--remote a 1194 udp --nobind --dev tun --auth-nocache --remote-cert-tls server --reneg-sec 0 --verb 1 "
        "--syslog nm-openvpn "
        "--script-security 2 --up '/helper --debug 0 12 --bus-name a.b --tun --' --up-restart --persist-key "
        "--persist-tun "
        "--management /run/nm.sock unix --management-client-user root --management-client-group root "
        "--management-query-passwords "
        "--auth-retry interact --route-noexec --ifconfig-noexec --client --auth-user-pass --ca keys/ca --user nm "
        "--group nm --chroot /jail");
    CHECK(config.scripts.find(Hook::up)->words.size() == 8);
    CHECK(config.management->socket_path == "/run/nm.sock");
    CHECK(config.management->query_passwords);
    CHECK(config.log.syslog_name == "nm-openvpn");
    CHECK((!config.routing.set_routes && !config.device.set_addresses));
    CHECK(remarks_of(config) == "\n");
}
