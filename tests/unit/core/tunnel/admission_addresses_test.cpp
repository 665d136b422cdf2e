// However clients come, go and are reloaded while learn-address judges, it ends up knowing whose each address is.

#include <doctest/doctest.h>

#include <list>

#include "core/base/text.hpp"
#include "tests/unit/support/simulation/nodes.hpp"

using namespace vpn;
using namespace vpn::test;

namespace {

const std::string learning_server = tls_server + "--client-config-dir ccd --script-security 2 --learn-address /l ";
const std::string first_network = "172.16.1.0/24";
const std::string second_network = "172.16.2.0/24";

/// Updates take 5 s, and calls that start with `refused` fail.
Circumstances with_learner(const std::string& routes, const std::string& refused = "nothing") {
    return {
        .files = {{"/ccd/alice", routes}, {"/ccd/bob", routes}}, .script = [refused](const Script& script) {
            const std::string call = join(script.arguments, " ");
            return std::pair{Duration{call.starts_with("update") ? 5s : 0s}, ScriptResult{!call.starts_with(refused)}};
        }};
}

std::string calls_about(const ServerNode& server, const std::string& address) {
    std::vector<std::string> calls;
    for (const Script& run : server.runs_of(Hook::learn_address)) {
        const std::vector<std::string>& words = run.arguments;
        if (words.at(1) == address) calls.push_back(words.size() == 2 ? words[0] : words[0] + ' ' + words[2]);
    }
    return join(calls, ", ");
}

/// Alice has the networks, and the script has just been asked to give the first to Bob.
struct Rivals {
    explicit Rivals(Circumstances found) : server{internet, learning_server, std::move(found)} {
        REQUIRE(internet.run_until([&] { return alice.connected(); }));
        bob.emplace(internet, tls_client("bob"), 2);
        internet.run_for(1s);
    }
    void leaves(ClientId id) {
        server.feed(input::Kick{id, true});
        internet.run_for(20s);
    }

    static constexpr ClientId alices_id = 0;
    static constexpr ClientId bobs_id = 1;
    Internet internet;
    ServerNode server;
    ClientNode alice{internet, tls_client("alice")};
    std::optional<ClientNode> bob;
};

void send_from_station(ClientNode& client, std::uint8_t number) {
    Buffer frame;
    Writer{frame}.u32(0xffffffff).u16(0xffff).u32(0x02000000).u16(number).u16(0x88b5);
    frame.resize(60);
    client.send_inner(frame);
}

}  // namespace

TEST_CASE("an address is deleted when its owner leaves, though learn-address has refused it to another") {
    for (const Seconds stay : {0s, 10s}) {
        CAPTURE(stay.count());
        Rivals rivals{with_learner("iroute " + first_network, "update")};
        rivals.internet.run_for(stay);
        rivals.leaves(Rivals::alices_id);
        CHECK(calls_about(rivals.server, first_network) == "add alice, update bob, delete");
    }
}

TEST_CASE("addresses go back to their owner if a rival leaves while learn-address is judging the last of them") {
    Rivals rivals{with_learner("iroute " + first_network + "\niroute " + second_network)};
    rivals.internet.run_for(5s);
    rivals.leaves(Rivals::bobs_id);
    CHECK(rivals.server.report().clients.at(0).routes.size() == 2);
    rivals.leaves(Rivals::alices_id);
    for (const std::string& network : {first_network, second_network})
        CHECK(calls_about(rivals.server, network) == "add alice, update bob, update alice, delete");
}

TEST_CASE("an address goes back to its owner if learn-address crashes over a rival's next one") {
    Circumstances found = with_learner("iroute " + first_network + "\niroute " + second_network);
    found.script = [](const Script& script) {
        const bool crashes = join(script.arguments, " ") == "update " + second_network + " bob";
        return std::pair{Duration{1ms}, crashes ? ScriptResult::fault("crashed") : ScriptResult{true}};
    };
    const Rivals rivals{found};
    CHECK(calls_about(rivals.server, first_network) == "add alice, update bob, update alice");
}

TEST_CASE("a client that comes back while its address is being judged has it added anew") {
    Internet internet;
    const auto slowly = [](const Script&) { return std::pair{Duration{5s}, ScriptResult{true}}; };
    const ServerNode server{internet, learning_server, {.script = slowly}};
    ClientNode client{internet, tls_client()};
    internet.run_for(1s);
    client.feed(Signal::usr1);
    REQUIRE(internet.run_until([&] { return client.connected(); }, 30s));
    CHECK(calls_about(server, "10.8.0.2") == "add alice, delete, add alice");
}

TEST_CASE("an address that passed between two clients of one name is deleted only when the second leaves") {
    Internet internet;
    ServerNode server{internet, learning_server + "--duplicate-cn", with_learner("iroute " + first_network)};
    std::list<ClientNode> clients;
    for (const int number : {1, 2}) {
        ClientNode& client = clients.emplace_back(internet, tls_client("alice"), number);
        REQUIRE(internet.run_until([&] { return client.connected(); }, 30s));
    }
    for (const ClientId id : {0, 1}) {
        CHECK(calls_about(server, first_network) == "add alice, update alice");
        server.feed(input::Kick{id, true});
        internet.run_for(20s);
    }
    CHECK(calls_about(server, first_network) == "add alice, update alice, delete");
}

TEST_CASE("a second signal waits for no delete") {
    Rivals rivals{with_learner("iroute " + first_network)};
    rivals.server.circumstances.script = [](const Script&) { return std::pair{Duration{20s}, ScriptResult{true}}; };
    for (int signals = 0; signals < 2; ++signals) {
        CHECK_FALSE(rivals.server.exit_code());
        rivals.server.feed(Signal::term);
        rivals.internet.run_for(1s);
    }
    CHECK(rivals.server.exit_code());
}

TEST_CASE("an owner does not keep an address that learn-address will not give back") {
    Rivals rivals{with_learner("iroute " + first_network, "update " + first_network + " alice")};
    rivals.leaves(Rivals::bobs_id);
    CHECK(calls_about(rivals.server, first_network) == "add alice, update bob, update alice, delete");
    CHECK(rivals.server.report().clients.empty());
}

TEST_CASE("an address that a reload withdraws is deleted once its rival has left or been refused") {
    for (const bool rival_leaves : {false, true}) {
        CAPTURE(rival_leaves);
        Rivals rivals{with_learner("iroute " + first_network, rival_leaves ? "nothing" : "update")};
        rivals.server.circumstances.files.clear();
        REQUIRE(rivals.server.reload(learning_server).empty());
        rival_leaves ? rivals.leaves(Rivals::bobs_id) : rivals.internet.run_for(6s);
        CHECK(calls_about(rivals.server, first_network) == "add alice, update bob, delete");
    }
}

TEST_CASE("a tap client is dropped for a MAC address that learn-address refuses") {
    Internet internet;
    const ServerNode server{internet, learning_server + "--dev tap", with_learner("", "add 02:00:00:00:00:02")};
    ClientNode client{internet, tls_client() + "--dev tap"};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    for (const std::uint8_t station : {1, 2}) {
        CHECK(server.report().clients.size() == 1);
        send_from_station(client, station);
        internet.run_for(10s);
    }
    CHECK(server.report().clients.empty());
    CHECK(calls_about(server, "02:00:00:00:00:01") == "add alice, delete");
    CHECK(calls_about(server, "02:00:00:00:00:02") == "add alice");
}

TEST_CASE("a MAC address stays its owner's however often learn-address refuses it to another") {
    Internet internet;
    const ServerNode server{internet, learning_server + "--dev tap", with_learner("", "update")};
    std::list<ClientNode> clients;
    for (const char* name : {"alice", "bob", "bob"}) {
        const int number = static_cast<int>(clients.size()) + 1;
        ClientNode& client = clients.emplace_back(internet, tls_client(name) + "--dev tap", number);
        REQUIRE(internet.run_until([&] { return client.connected(); }));
        send_from_station(client, 1);
        internet.run_for(6min);
    }
    CHECK(calls_about(server, "02:00:00:00:00:01") == "add alice, update bob, update bob");
}

TEST_CASE("a tap client that keeps changing its MAC address is dropped before learn-address knows of too many") {
    Internet internet;
    const ServerNode server{internet, learning_server + "--dev tap --max-routes-per-client 1", with_learner("")};
    ClientNode client{internet, tls_client() + "--dev tap"};
    REQUIRE(internet.run_until([&] { return client.connected(); }));
    for (std::uint8_t station = 1; station <= 5; ++station) {
        CHECK(server.report().clients.size() == 1);
        send_from_station(client, station);
        internet.run_for(6min);
    }
    CHECK(internet.logged("02:00:00:00:00:05 is one too many"));
    CHECK(server.report().clients.empty());
}
