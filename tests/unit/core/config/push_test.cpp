#include "core/config/push.hpp"
#include "core/base/format.hpp"

#include "core/config/client_settings.hpp"
#include "core/config/table/table.hpp"
#include "tests/unit/core/config/config_checks.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

Config after_push(const Strings& options, const std::string& own_lines = "") {
    return apply_push(config_from_text(client_lines + own_lines), options);
}

std::string included_text(const std::string& path) {
    if (path == "/groups/staff") return "push staff\nconfig /groups/all";
    if (path == "/groups/all") return "push all";
    if (path == "/groups/loop") return "config /groups/loop";
    throw Error{"no such file", ""};
}

ClientSettings settings_for_client(const std::string& text, const std::string& own_lines = "") {
    const Config server = config_from_text(server_lines + own_lines);
    return apply_client_settings(server, default_client_settings(server), text, "ccd/alice", included_text);
}

}  // namespace

TEST_CASE("a stock server's push is applied") {
    const Config config = after_push(
        {"route 10.1.0.0 255.255.0.0", "route-gateway 10.8.0.1", "topology subnet", "ping 10", "ping-restart 60",
         "tun-ipv6", "ifconfig-ipv6 fd00:8::1000/64 fd00:8::1", "ifconfig 10.8.0.2 255.255.255.0", "peer-id 0",
         "cipher aes-128-gcm", "comp-lzo no", "protocol-flags cc-exit tls-ekm dyn-tls-crypt", "tun-mtu 1400",
         "auth-token T", "auth-token-user Ym9i", "redirect-gateway def1 ipv6", "", "push-continuation 1"},
        "route 10.2.0.0/16\nping-exit 5");
    CHECK(remarks_of(config) == "\n");
    CHECK(ifconfig_option(*config.device.ipv4) == "ifconfig 10.8.0.2 255.255.255.0");
    CHECK(ifconfig_option(*config.device.ipv6) == "ifconfig-ipv6 fd00:8::1000/64 fd00:8::1");
    CHECK(config.routing.routes.size() == 2);
    CHECK((config.routing.redirect_ipv4 && config.routing.redirect_ipv6));
    CHECK((config.liveness.ping_timeout == 60s && !config.liveness.exit_on_ping_timeout));
    CHECK((config.pushed.peer_id == 0U && config.pushed.cipher == "AES-128-GCM"));
    CHECK((config.pushed.control_exit && config.pushed.key_exporter && config.pushed.dynamic_tls_crypt &&
           !config.pushed.epoch_format));
    CHECK(config.data.framing == Framing::lzo_stub);
    CHECK(config.link.mssfix == SizeLimit{1400, SizeLimit::Of::inner_packet});
    CHECK((config.credentials.auth_token == "T" && config.credentials.auth_token_user == "bob"));
    CHECK(after_push({"tun-mtu 1400"}, "mssfix 1200").link.mssfix.bytes == 1200);
}

TEST_CASE("a server can set nothing that the table does not allow") {
    for (const options::Subject& subject : options::subjects()) {
        for (const options::Option& option : subject.options) {
            if ((option.traits & options::in_push) != 0 || option.tier != options::Tier::supported) continue;
            const std::string name{option.name};
            check_mentions(remarks_of(after_push({name + " 1"})), name + ": a server may not set this");
        }
    }
    const Config config = after_push(
        {"script-security 2", "setenv opt up /bin/sh", "setenv LD_PRELOAD x", "config keys/x", "plugin x", "novel 1"});
    CHECK_FALSE(config.scripts.has(Hook::up));
    CHECK(config.scripts.environment.empty());
    CHECK(config.warnings.size() == 5);
    CHECK(config.notes.size() == 1);
}

TEST_CASE("pushed text that could mislead a script or resolv.conf is dropped whole") {
    for (const char* option :
         {"dhcp-option DOMAIN a;reboot", "dhcp-option DOMAIN $(id)", "dhcp-option DOMAIN 'ok.example -x'",
          "dhcp-option DOMAIN a\nnameserver 6.6.6.6", "dhcp-option DNS 10.0.0.1 x", "dhcp-option WINS `id`",
          "dhcp-option X *", "dns search-domains ok.example a/b", "dns server -1 address 10.0.0.1",
          "dns server 1 resolve-domains ~.", "setenv-safe A $(id)", "setenv-safe A=B c", "route evil.example",
          "route 10.0.0.0 255.0.255.0", "route \"", "auth-token-user Cg=="}) {
        const std::string pushed = option;
        CAPTURE(pushed);
        const Config config = after_push({pushed});
        CHECK(config.warnings.size() == 1);
        CHECK((config.dns.foreign_options().empty() && config.dns.effective() == Resolvers{}));
        CHECK((config.scripts.environment.empty() && config.routing.routes.empty() &&
               config.credentials.auth_token_user.empty()));
    }
    CHECK(after_push({"setenv-safe SITE oslo"}).scripts.environment.at("OPENVPN_SITE") == "oslo");
    CHECK(after_push({"route a.example"}, "allow-pull-fqdn").routing.routes.at(0).destination.hostname == "a.example");
}

TEST_CASE("a push that leaves the tunnel unable to work is an error") {
    const auto refusal = [](const std::string& option, const std::string& own = "") {
        return refusal_of([&] { after_push({option}, own); });
    };
    check_mentions(refusal("cipher none"), "not among our ciphers, AES-256-GCM:AES-128-GCM:CHACHA20-POLY1305");
    check_mentions(refusal("ifconfig 10.8.0.2"), "an argument is missing");
    check_mentions(refusal("peer-id 16777216"), "out of range");
    check_mentions(refusal("compress snappy"), "not understood");
    check_mentions(refusal("compress lz4", "allow-compression no"), "forbids");
    check_mentions(refusal("ifconfig 10.8.0.6 10.8.0.5", "dev tap"), "use dev tun");
    CHECK(after_push({"compress stub-v2"}, "allow-compression no").data.framing == Framing::stub_v2);
}

TEST_CASE("a flood of pushed options stays bounded") {
    Strings flood;
    for (int count = 0; count < 1000; ++count) {
        flood.insert(flood.end(), {fmt::format("novel{}", count), fmt::format("dhcp-option X {}", count),
                                   fmt::format("setenv-safe V{} 1", count),
                                   fmt::format("route 10.0.{}.1 255.255.255.0", count % 256)});
    }
    const Config config = after_push(flood);
    CHECK(config.notes.size() == 64);
    CHECK(config.warnings.size() == 64);
    CHECK(config.dns.dhcp_options.size() == 256);
    CHECK(config.scripts.environment.size() == 256);
    CHECK(after_push(Strings(32001, "route 10.0.0.1")).routing.routes.size() == 32000);
    check_mentions(refusal_of([] { after_push(Strings(max_pushed_options + 1)); }), "more than");
}

TEST_CASE("pull-filter goes by the first matching prefix, however the option is spelt") {
    const std::string filters =
        "pull-filter accept 'route 10.1.'\npull-filter ignore 'route '\npull-filter reject redirect";
    const Config config =
        after_push({"route 10.1.0.0 255.255.0.0", "route 10.2.0.0 255.255.0.0", "--route 10.3.0.0",
                    "\"route\" 10.4.0.0", "setenv opt route 10.5.0.0", "route\t10.6.0.0", "route-gateway 10.8.0.1"},
                   filters);
    CHECK(config.routing.routes.size() == 1);
    CHECK(config.routing.gateway);
    check_mentions(refusal_of([&] { after_push({"redirect-gateway"}, filters); }), "pull-filter");
}

TEST_CASE("pull-filter judges a route by the network that it comes to") {
    const auto routes = [](const std::string& option, const std::string& filters) {
        return after_push({option}, filters).routing.routes.size();
    };
    const std::string only_ours = "pull-filter accept 'route 10.1.'\npull-filter ignore route";
    CHECK(routes("route 10.1.0.0 0.0.0.0", only_ours) == 0);
    CHECK(routes("route 10.1.0.0/8", only_ours) == 0);
    CHECK(routes("route 10.1.2.3 255.255.255.0", only_ours) == 1);
    CHECK(routes("route ::/0", "pull-filter ignore route-ipv6") == 0);
    CHECK(routes("route-ipv6 fd01::/1", "pull-filter accept 'route-ipv6 fd01:'\npull-filter ignore route") == 0);
    CHECK(routes("route-ipv6 FD01:0::/64", "pull-filter accept 'route-ipv6 FD01:'\npull-filter ignore route") == 1);
    check_mentions(refusal_of([&] { routes("route 1.0.0.0/0", "pull-filter reject 'route 0.0.0.0'"); }), "pull-filter");
}

TEST_CASE("route-nopull bars routes and DNS, but not the address") {
    const Config config =
        after_push({"route 10.1.0.0", "route-ipv6 fd01::/64", "redirect-gateway", "dhcp-option DNS 10.0.0.1",
                    "dns server 1 address 10.0.0.1", "block-ipv6", "ifconfig 10.8.0.6 10.8.0.5"},
                   "route-nopull");
    CHECK(config.routing == RoutingConfig{});
    CHECK(config.dns == DnsConfig{});
    CHECK(config.device.ipv4->peer);
}

TEST_CASE("dns lines win over dhcp-option, and reach scripts in its form") {
    const Strings old{"dhcp-option DNS 10.0.0.1", "dhcp-option DOMAIN old.example", "dhcp-option WINS 10.0.0.9"};
    CHECK(after_push(old).dns.foreign_options() == old);
    CHECK(after_push(old).dns.effective() == Resolvers{{*Endpoint::parse("10.0.0.1:53")}, {"old.example"}, {}});

    const DnsConfig dns = after_push(old,
                                     "dns server 2 address 10.0.0.2\ndns server 1 address 10.0.0.3:5353\n"
                                     "dns server 1 resolve-domains corp.example\ndns search-domains new.example")
                              .dns;
    CHECK(dns.effective() == Resolvers{{*Endpoint::parse("10.0.0.3:5353")}, {"new.example"}, {"corp.example"}});
    CHECK(dns.foreign_options() == Strings{"dhcp-option WINS 10.0.0.9", "dhcp-option DNS 10.0.0.3",
                                           "dhcp-option DOMAIN-ROUTE corp.example", "dhcp-option DOMAIN new.example"});
}

TEST_CASE("a pushed dns server replaces the profile's of that number, and no other") {
    const std::string own =
        "dns server 1 address 10.0.0.1\ndns server 1 resolve-domains own.example\n"
        "dns server 1 dnssec yes\ndns server 2 address 10.0.0.2\ndns search-domains own.example";
    const DnsConfig dns = after_push({"dns server 1 address 10.8.0.1", "dns server 1 address 10.8.0.2",
                                      "dns search-domains pushed.example", "dns server 2 address nonsense"},
                                     own)
                              .dns;
    CHECK(dns.effective() == Resolvers{{*Endpoint::parse("10.8.0.1:53"), *Endpoint::parse("10.8.0.2:53")},
                                       {"own.example", "pushed.example"}});
    CHECK(dns.by_priority.at(2) == Resolvers{{*Endpoint::parse("10.0.0.2:53")}});
}

TEST_CASE("a demand on a DNS server holds in any letter case, and a misspelt one is refused") {
    const DnsConfig dns =
        after_push({"dns server 1 address 10.0.0.1", "dns server 1 TRANSPORT DoT", "dns server 1 DNSSEC Yes"}).dns;
    CHECK(dns.effective().demands == std::map<std::string, std::string>{{"dnssec", "yes"}, {"transport", "DoT"}});
    CHECK(after_push({"dns server 1 address 10.0.0.1", "dns server 1 dnssec true"}).dns.effective().demands ==
          std::map<std::string, std::string>{{"dnssec", "yes"}});
    check_mentions(refusal_of_text(client_lines + "dns server 1 dnssec yse"), "use one of yes, optional, no");
}

TEST_CASE("a client's file changes its address, networks and pushes") {
    const ClientSettings client = settings_for_client(
        "ifconfig-push 10.8.0.9 10.8.0.10\r\nifconfig-ipv6-push fd00:8::9/64\r\niroute 10.1.0.0 "
        "255.255.0.0\r\niroute-ipv6 fd01::/48\r\n"
        "push-remove dhcp\r\npush 'ping 3'\r\nsession-timeout 60\r\ncomp-lzo no\r\n",
        "server-ipv6 fd00:8::/64\npush 'route 10.1.0.0 255.255.0.0'\npush 'route-ipv6 fd01::/48'\npush 'route 10.2.0.0 "
        "255.255.0.0'\n"
        "push 'dhcp-option DNS 10.0.0.1'");
    CHECK(ifconfig_option(*client.ipv4) == "ifconfig 10.8.0.9 10.8.0.10");
    CHECK(ifconfig_option(*client.ipv6) == "ifconfig-ipv6 fd00:8::9/64 fd00:8::1");
    CHECK(client.iroutes.size() == 2);
    CHECK(client.pushes == Strings{"route 10.2.0.0 255.255.0.0", "route 10.8.0.1", "topology net30", "ping 3"});
    CHECK((client.liveness.session_timeout == 60s && client.framing == Framing::lzo_stub && !client.disabled));

    CHECK(settings_for_client("push a\npush-reset\npush b").pushes == Strings{"b"});
    const ClientSettings without_ipv4 = settings_for_client("push-remove ifconfig");
    CHECK((!without_ipv4.push_ipv4 && without_ipv4.push_ipv6));
}

TEST_CASE("a client's file may include others, but not for ever") {
    CHECK(settings_for_client("push-reset\nconfig /groups/staff\npush own").pushes == Strings{"staff", "all", "own"});
    check_mentions(refusal_of([] { settings_for_client("config /groups/loop"); }), "more than 64 files");
}

TEST_CASE("client-connect's output goes on top of the client's file") {
    const Config server = config_from_text(server_lines);
    const ClientSettings client =
        apply_client_settings(server, settings_for_client("disable\niroute 10.1.0.1"), "iroute 10.2.0.1", "script", {});
    CHECK(client.disabled);
    CHECK(client.iroutes.size() == 2);
}

TEST_CASE("a fault in a client's file is an error, since skipping it might admit the client") {
    for (const char* text :
         {"disabel", "up /bin/sh", "config other", "iroute 10.1.0.1 255.255.0.0", "ifconfig-push 10.8.0.9"}) {
        check_mentions(refusal_of([&] { settings_for_client(text); }), "ccd/alice:1: ");
    }
}
