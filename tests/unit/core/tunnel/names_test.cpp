// `name-server`, and the names that clients of a shared key claim.

#include <doctest/doctest.h>

#include <algorithm>
#include <optional>

#include "core/base/text.hpp"
#include "core/server/directory.hpp"
#include "core/server/gateway.hpp"
#include "tests/unit/core/config/config_checks.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

enum class Asked : std::uint8_t { a = 1, ptr = 12, mx = 15, aaaa = 28 };

const std::string naming_server = tls_server + "--name-server --server-ipv6 fd00:8::/64 ";
const std::string key_server = "--secret key --name-server ";
const std::string key_client = "--remote 192.0.2.1 --secret key ";

Buffer query_for(std::string_view name, Asked type = Asked::a) {
    Buffer query;
    Writer out{query};
    out.u16(0x1234).u16(0x0100).u16(1).u16(0).u32(0);
    for (const std::string_view label : split(name, '.')) out.u8(static_cast<std::uint8_t>(label.size())).text(label);
    out.u8(0).u16(static_cast<std::uint16_t>(type)).u16(1);
    return query;
}

std::string outcome_of(const Directory& directory, const Buffer& query, std::string_view asker = "10.8.0.2") {
    const Directory::Outcome outcome = directory.consult(query, ip(asker));
    if (const auto* upstream = std::get_if<Directory::Upstream>(&outcome)) {
        return "passed to " + (upstream->empty() ? "the host's" : upstream->front().address.to_string());
    }
    const auto& answer = std::get<Buffer>(outcome);
    if (const int code = answer.at(3) & 0x0f) return code == 3 ? "no such name" : fmt::format("error {}", code);
    REQUIRE(std::ranges::equal(Bytes{query}.subspan(12), Bytes{answer}.subspan(12, query.size() - 12)));
    if (load16(&answer.at(6)) == 0) return "no data";
    Reader record{Bytes{answer}.subspan(query.size() + 2)};
    const bool is_name = record.u16() == 12;
    record.u16();
    CHECK(record.u32() == 10);
    const std::size_t size = record.u16();
    REQUIRE(size == record.remaining());
    if (!is_name) return IpAddress::from_bytes(record.take_rest()).to_string();
    std::vector<std::string> labels;
    while (const std::size_t length = record.u8()) labels.emplace_back(text_of(record.take(length)));
    return join(labels, ".");
}

std::string look_up(const ServerNode& server, std::string_view name, Asked type = Asked::a) {
    return outcome_of(server.server().directory(), query_for(name, type));
}

std::string reverse_of(std::string_view address) {
    return reverse_domain(Network::host(ip(address)));
}

/// As "SERVERS; search DOMAINS; only DOMAINS".
std::string dns_given(const std::string& server_flags, const std::string& client_flags = "", Circumstances found = {}) {
    Internet internet;
    const ServerNode server{internet, tls_server + "--name-server " + server_flags, std::move(found)};
    const ClientNode client{internet, tls_client() + client_flags};
    internet.run_for(2s);
    REQUIRE(client.connected());
    const DnsSettings& dns = client.host.dns;
    if (dns.choices.empty()) return "none";
    std::vector<std::string> servers;
    for (const Endpoint& each : dns.choices.front().servers) servers.push_back(each.address.to_string());
    return fmt::format("{}; search {}; only {}", join(servers, " "), join(dns.search_domains, " "),
                       join(dns.routed_domains, " "));
}

struct SharedKey {
    Internet internet;
    std::optional<ServerNode> server{std::in_place, internet, key_server};
    std::array<std::optional<ClientNode>, 3> hosts;
    int starts = 0;

    /// Whatever ran there has crashed.
    ClientNode& start(std::size_t host, const std::string& name, const std::string& flags = "") {
        hosts.at(host).reset();
        internet.run_for(1s);
        ClientNode& client =
            hosts.at(host).emplace(internet, key_client + flags, ++starts, Circumstances{.host_name = name});
        REQUIRE(internet.run_until([&] { return client.connected(); }, 5s));
        return client;
    }
    void serve(const std::string& flags, std::map<std::string, std::string> files = {}) {
        server.emplace(internet, key_server + flags, Circumstances{.files = std::move(files)});
    }
    [[nodiscard]] std::string roll() const {
        std::vector<std::string> rows;
        for (const ClientReport& client : server->report().clients)
            rows.push_back(fmt::format("{}={}", client.name, client.ipv4.value()));
        std::ranges::sort(rows);
        return join(rows, " ");
    }
};

}  // namespace

TEST_CASE("a client's name and addresses resolve while it is connected") {
    Internet internet;
    ServerNode server{internet, naming_server};
    ClientNode alice{internet, tls_client() + "--explicit-exit-notify"};
    internet.run_for(2s);
    CHECK(look_up(server, "aLiCe.VPN.internal") == "10.8.0.2");
    CHECK(look_up(server, "alice.vpn.internal", Asked::aaaa) == "fd00:8::1000");
    CHECK(look_up(server, "2.0.8.10.in-addr.arpa", Asked::ptr) == "alice.vpn.internal");
    CHECK(look_up(server, reverse_of("fd00:8::1000"), Asked::ptr) == "alice.vpn.internal");
    CHECK(look_up(server, "server.vpn.internal") == "10.8.0.1");
    CHECK(look_up(server, reverse_of("fd00:8::1"), Asked::ptr) == "server.vpn.internal");
    CHECK(look_up(server, "alice.vpn.internal", Asked::mx) == "no data");
    CHECK(look_up(server, "www.alice.vpn.internal") == "no such name");
    alice.feed(Signal::term);
    internet.run_for(2s);
    CHECK(look_up(server, "alice.vpn.internal") == "no such name");
    CHECK(look_up(server, "2.0.8.10.in-addr.arpa", Asked::ptr) == "no such name");
}

TEST_CASE("only queries outside the domain and the tunnel's networks are passed on") {
    const Directory directory{simulated_config(naming_server + "--name-server Team.Example.")};
    const auto ask = [&](std::string_view name) { return outcome_of(directory, query_for(name, Asked::ptr)); };
    for (const char* name : {"team.example", "8.10.in-addr.arpa", "7.8.10.in-addr.arpa"}) CHECK(ask(name) == "no data");
    for (const std::string& name :
         Strings{"x.team.example", "_ldap._tcp.team.example", reverse_of("10.8.255.9"), reverse_of("fd00:8::77"),
                 "b._dns-sd._udp.1.0.8.10.in-addr.arpa", "300.0.8.10.in-addr.arpa"}) {
        CHECK_MESSAGE(ask(name) == "no such name", name);
    }
    for (const std::string& name : Strings{"", "example", "myteam.example", "team.example.com", "10.in-addr.arpa",
                                           reverse_of("10.9.0.1"), reverse_of("fd00:9::1")}) {
        CHECK_MESSAGE(ask(name) == "passed to the host's", name);
    }
    CHECK(reverse_domain({ip("fd00:1ab8::"), 34}) == "8.b.a.1.0.0.d.f.ip6.arpa");
    const Config by_hand = simulated_config(
        "--secret key --mode server --topology p2p --ifconfig 10.7.0.1 10.7.0.2 "
        "--ifconfig-pool 10.7.1.4 10.7.1.200 --name-server");
    CHECK(outcome_of(Directory{by_hand}, query_for(reverse_of("10.7.1.9"), Asked::ptr)) == "no such name");
}

TEST_CASE("a malformed DNS query is refused and not passed on") {
    const Directory directory{simulated_config(naming_server)};
    const Buffer good = query_for("site.example");
    for (std::size_t size = 0; size < good.size(); ++size)
        CHECK(outcome_of(directory, to_buffer(Bytes{good}.first(size))) == "error 1");
    const auto with = [&](std::size_t at, std::uint8_t value) {
        Buffer query = good;
        query[at] = value;
        return outcome_of(directory, query);
    };
    CHECK(with(5, 2) == "error 1");      // two questions
    CHECK(with(12, 0xc0) == "error 1");  // a pointer
    CHECK(with(2, 0x28) == "error 4");   // an update
    const std::string three = join(Strings(3, std::string(63, 'a')), ".") + ".";
    CHECK(outcome_of(directory, query_for(three + std::string(61, 'a'))) == "passed to the host's");
    CHECK(outcome_of(directory, query_for(three + std::string(62, 'a'))) == "error 1");
}

TEST_CASE("a label goes to the name that is spelt so, and among equals to the newest") {
    CHECK(dns_label("Alice  Smith_2@example.com") == "alice-smith-2-example-com");
    CHECK(dns_label("-.\xc3\xa9-") == "");
    CHECK(dns_label(std::string(62, 'a') + " b") == std::string(62, 'a'));

    Directory directory{simulated_config(naming_server)};
    std::vector<server::Client> clients;
    for (const char* name : {"a-b", "a-b", "A.B", "server", "wpad", "***"}) {
        const InterfaceAddress address{{ip("10.8.0.2").plus(std::ssize(clients)), 16}};
        clients.push_back(
            std::make_shared<ClientInfo>(ClientInfo{.id = clients.size(), .name = name, .ipv4 = address}));
        directory.add(clients.back(), {});
    }
    const auto after_leaving = [&](std::size_t index) {
        directory.remove(*clients.at(index));
        return outcome_of(directory, query_for("a-b.vpn.internal"));
    };
    CHECK(outcome_of(directory, query_for("a-b.vpn.internal")) == "10.8.0.3");
    CHECK(outcome_of(directory, query_for("a-b.vpn.internal", Asked::aaaa)) == "no data");
    CHECK(outcome_of(directory, query_for("server.vpn.internal")) == "10.8.0.1");
    CHECK(outcome_of(directory, query_for("wpad.vpn.internal")) == "no such name");
    const auto name_at = [&](const char* at) { return outcome_of(directory, query_for(reverse_of(at), Asked::ptr)); };
    for (const char* at : {"10.8.0.2", "10.8.0.3"}) CHECK(name_at(at) == "a-b.vpn.internal");
    for (const char* at : {"10.8.0.4", "10.8.0.5", "10.8.0.6", "10.8.0.7"}) CHECK(name_at(at) == "no such name");
    CHECK(after_leaving(1) == "10.8.0.2");
    CHECK(after_leaving(0) == "10.8.0.4");
    CHECK(name_at("10.8.0.4") == "a-b.vpn.internal");
    CHECK(after_leaving(2) == "no such name");
}

TEST_CASE("a split tunnel sends the name-server only its own names, and a full one all") {
    CHECK(dns_given("") == "10.8.0.1; search vpn.internal; only vpn.internal 8.10.in-addr.arpa");
    CHECK(dns_given("--push 'dhcp-option DOMAIN lan'").starts_with("10.8.0.1; search lan vpn.internal; only vpn"));
    CHECK(dns_given("--push redirect-gateway") == "10.8.0.1; search vpn.internal; only ");
    CHECK(dns_given("--nat", "--redirect-gateway") == "10.8.0.1; search vpn.internal; only ");
    CHECK(dns_given("", "--dhcp-option DNS 192.0.2.53") == "192.0.2.53; search ; only ");
    CHECK(dns_given("", "", {.has_dns_server = true}) == "none");
}

TEST_CASE("the name-server goes ahead of other pushed servers, and leaves them their domains") {
    const std::string old_form = "--push 'dhcp-option DNS 10.1.0.53' ";
    const std::string new_form = "--push 'dns server 3 address 10.1.0.53' ";
    for (const std::string& flags : {old_form, new_form})
        CHECK(dns_given(flags) == "10.8.0.1 10.1.0.53; search vpn.internal; only ");
    for (const std::string& flags :
         {old_form + "--push 'dhcp-option DOMAIN-ROUTE lan'", new_form + "--push 'dns server 3 resolve-domains lan'"}) {
        CHECK(dns_given(flags) == "10.8.0.1 10.1.0.53; search vpn.internal; only lan vpn.internal 8.10.in-addr.arpa");
    }
    CHECK(dns_given(new_form + "--push 'dns server 3 transport DoT'") == "10.1.0.53; search ; only ");
}

TEST_CASE("a client that knows no split DNS is pushed only dhcp-option") {
    const auto pushed = [](std::string_view version, const PushedOptions& pushes) {
        ClientInfo client{.ipv4 = InterfaceAddress{}};
        client.peer_info.set("IV_VER", version);
        return join(with_name_server(simulated_config(naming_server), pushes, ip("10.8.0.1"), client), ",");
    };
    CHECK(pushed("2.5.9", {}) == "dhcp-option DNS 10.8.0.1,dhcp-option DOMAIN vpn.internal");
    CHECK(pushed("3.8.2", {}) == "dhcp-option DNS 10.8.0.1,dhcp-option DOMAIN vpn.internal");
    CHECK(pushed("3.8.2", {"dhcp-option DNS 10.1.0.53"}).ends_with("ADAPTER_DOMAIN_SUFFIX vpn.internal"));
    CHECK(pushed("2.5.9", {"dhcp-option DOMAIN lan"}).ends_with("DOMAIN lan,dhcp-option DOMAIN-SEARCH vpn.internal"));
}

TEST_CASE("other names go to the servers that the asker is pushed, but never round in a circle") {
    Internet internet;
    const std::string flags = naming_server + "--push 'dhcp-option DNS 10.8.0.1' --push 'dhcp-option DNS 10.8.0.2' ";
    ServerNode server{internet, flags};
    const ClientNode resolver{internet, tls_client()};
    internet.run_for(2s);
    const ClientNode bob{internet, tls_client("bob"), 2};
    internet.run_for(2s);
    const auto from = [&](std::string_view asker) {
        return outcome_of(server.server().directory(), query_for("site.example"), asker);
    };
    CHECK(from("10.8.0.3") == "passed to 10.8.0.2");
    CHECK(from("10.8.0.2") == "passed to the host's");
    CHECK(server.reload(naming_server + "--push 'dhcp-option DNS 10.1.0.53'") == "");
    CHECK(from("10.8.0.3") == "passed to 10.1.0.53");
    check_mentions(server.reload(naming_server + "--name-server other.example"), "name-server cannot change");
}

TEST_CASE("a name-server that cannot work is refused by name") {
    check_refusals(server_lines, {{"name-server a..b", "is not a domain name"},
                                  {"name-server 10.8.0.1", "is not a domain name"},
                                  {"name-server\ndev null", "no tunnel address"}});
    check_mentions(refusal_of_text(server_lines + "name-server " + join(Strings(4, std::string(50, 'a')), ".")), "189");
    check_refusals(client_lines, {{"name-server", "for a server of many clients"}});
}

TEST_CASE_FIXTURE(SharedKey, "a host on a shared key goes by its name, and keeps its address through a crash") {
    start(0, "Laptop.corp.example");
    start(1, "desk", "--setenv IV_VPN_NAME 'My Desk,2'");
    start(2, "");
    CHECK(roll() == "=10.8.0.4 laptop=10.8.0.2 my-desk-2=10.8.0.3");
    CHECK(look_up(*server, "laptop.vpn.internal") == "10.8.0.2");
    CHECK(start(0, "laptop").address() == ip("10.8.0.2"));
    CHECK(server->report().client_count == 3);

    hosts[0]->feed(Signal::term);
    CHECK(start(1, "server").address() == ip("10.8.0.5"));
    CHECK(look_up(*server, "server-2.vpn.internal") == "10.8.0.5");
    CHECK(start(0, "laptop").address() == ip("10.8.0.2"));
}

TEST_CASE_FIXTURE(SharedKey, "hosts with one name are numbered, and a crashed one takes only its own place back") {
    const std::string all = "ubuntu-2=10.8.0.3 ubuntu-3=10.8.0.4 ubuntu=10.8.0.2";
    for (const std::size_t host : {0, 1, 2}) start(host, "ubuntu");
    CHECK(roll() == all);
    CHECK(server->count<server::Left>() == 0);
    CHECK(start(1, "ubuntu").address() == ip("10.8.0.3"));
    hosts[0]->feed(Signal::term);
    hosts[2]->feed(Signal::usr1);
    internet.run_for(5min);
    CHECK(roll() == "ubuntu-2=10.8.0.3 ubuntu-3=10.8.0.4");
    CHECK(server->count<server::Left>() == 3);
}

TEST_CASE_FIXTURE(SharedKey, "a host that lost its name while it was cut off takes another and evicts nobody") {
    const Endpoint cut_off = start(0, "ubuntu").endpoint;
    internet.tap = [&](const Datagram& datagram) { return datagram.from != cut_off; };
    start(1, "ubuntu");
    internet.tap = {};
    internet.run_for(5min);
    CHECK(roll() == "ubuntu-2=10.8.0.3 ubuntu=10.8.0.2");
    CHECK(hosts[0]->address() == ip("10.8.0.3"));
    CHECK(server->count<server::Left>() == 1);
}

TEST_CASE_FIXTURE(SharedKey, "a host whose own name ends in a number is nobody's namesake") {
    const Endpoint asleep = start(0, "web-2").endpoint;
    internet.tap = [&](const Datagram& datagram) { return datagram.from != asleep; };
    start(1, "web");
    CHECK(roll() == "web-2=10.8.0.2 web=10.8.0.3");
}

TEST_CASE_FIXTURE(SharedKey, "a host that sends traffic keeps its place, though it answers no probe") {
    ClientNode& busy = start(0, "ubuntu");
    internet.tap = [&](const Datagram& datagram) { return datagram.from != busy.endpoint || datagram.is_data(); };
    hosts[1].emplace(internet, key_client, 11, Circumstances{.host_name = "ubuntu"});
    for (int count = 0; count < 10; ++count) {
        busy.send_inner(ip("10.8.0.2"), ip("10.8.0.1"));
        internet.run_for(500ms);
    }
    CHECK(roll() == "ubuntu-2=10.8.0.3 ubuntu=10.8.0.2");
}

TEST_CASE_FIXTURE(SharedKey, "two hosts that wait for one dead namesake do not evict each other") {
    start(0, "ubuntu");
    hosts[0].reset();
    for (const int host : {1, 2}) {
        internet.run_for(500ms);
        hosts.at(host).emplace(internet, key_client, 10 + host, Circumstances{.host_name = "ubuntu"});
    }
    internet.run_for(10s);
    CHECK(roll() == "ubuntu-2=10.8.0.3 ubuntu=10.8.0.2");
    CHECK(server->count<server::Left>() == 1);
}

TEST_CASE_FIXTURE(SharedKey, "a claimed name keeps its address in the pool file") {
    serve("--ifconfig-pool-persist /pool", {{"/pool", "laptop,10.8.0.77,\n"}});
    CHECK(start(0, "laptop").address() == ip("10.8.0.77"));
    start(1, "desk");
    internet.run_for(2s);
    CHECK(server->circumstances.files.at("/pool") == "desk,10.8.0.2,\nlaptop,10.8.0.77,\n");
}

TEST_CASE_FIXTURE(SharedKey, "a claimed name picks no client file, and is no common name to scripts") {
    serve("--client-config-dir /ccd --script-security 2 --client-connect /s",
          {{"/ccd/boss", "ifconfig-push 10.8.0.50 255.255.255.0"}, {"/ccd/DEFAULT", "push 'route 10.5.0.0/16'"}});
    const ClientNode& client = start(0, "Boss");
    CHECK(client.address() == ip("10.8.0.2"));
    CHECK(client.last<peering::Connected>().config->routing.routes.size() == 1);
    const Environment told = server->runs_of(Hook::client_connect).at(0).environment;
    const std::map<std::string, std::string> variables{told.begin(), told.end()};
    CHECK(variables.at("IV_VPN_NAME") == "boss");
    CHECK_FALSE(variables.contains("common_name"));
}

TEST_CASE_FIXTURE(SharedKey, "where users' names count, a claim cannot take one") {
    serve(
        "--script-security 2 --auth-user-pass-verify /s via-file --auth-user-pass-optional --username-as-common-name");
    start(0, "alice");
    CHECK(roll() == "=10.8.0.2");
}

TEST_CASE("a host's name is not told to a server with certificates") {
    Internet internet;
    const ServerNode server{internet, tls_server};
    const ClientNode client{internet, tls_client() + "--push-peer-info", 1, {.host_name = "laptop"}};
    internet.run_for(2s);
    CHECK(server.last<server::Joined>().client->peer_info.serialize().find("laptop") == std::string::npos);
}

TEST_CASE("a status lists our name server once, though it is pushed in two forms") {
    Internet internet;
    const ServerNode server{internet, key_server};
    const ClientNode client{internet, key_client};
    internet.run_for(2s);
    CHECK(client.report().dns_servers == std::vector<Endpoint>{{ip("10.8.0.1"), dns_port}});
}
