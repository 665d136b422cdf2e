#include "core/tunnel/failover.hpp"
#include "core/base/format.hpp"

#include <doctest/doctest.h>

#include <set>

using namespace vpn;

namespace {

using DialStep = Advance;

std::vector<IpAddress> dial_addresses(std::initializer_list<std::string_view> texts) {
    std::vector<IpAddress> addresses;
    for (const std::string_view text : texts) addresses.push_back(IpAddress::parse(text).value());
    return addresses;
}

}  // namespace

TEST_CASE("a round tries every address of every remote, families in turn, and only then pauses") {
    const std::vector<ConnectionConfig> remotes(2);
    const std::vector known{dial_addresses({"fd00::1", "fd00::2", "192.0.2.1"}), dial_addresses({"192.0.2.9"})};
    Failover failover{remotes, {}};
    std::string story;
    for (int attempt = 0; attempt < 5; ++attempt) {
        story += failover.choose(known[failover.entry()]).value().to_string();
        story += fmt::format(" {}s, ", whole_seconds(failover.advance(DialStep::next_address).value()));
    }
    CHECK(story == "fd00::1 0s, 192.0.2.1 0s, fd00::2 0s, 192.0.2.9 1s, fd00::1 0s, ");
    CHECK(failover.failed_rounds() == 1);
}

TEST_CASE("the pause between rounds doubles after five, up to its limit, until the network changes") {
    const std::vector<ConnectionConfig> remotes{{.retry_delay = 2s, .max_retry_delay = 20s}};
    Failover failover{remotes, {}};
    for (const int expected : {2, 2, 2, 2, 2, 4, 8, 16, 20}) {
        CHECK(whole_seconds(failover.advance(DialStep::next_address).value()) == expected);
    }
    for (int round = 0; round < 100; ++round) REQUIRE(failover.advance(DialStep::same_address) == Duration{20s});
    failover.forget_backoff();
    CHECK(failover.advance(DialStep::next_address) == Duration{2s});
}

TEST_CASE("connect-retry-max counts rounds since the last success") {
    const std::vector<ConnectionConfig> remotes(2);
    Failover failover{remotes, {.max_attempts = 2}};
    for (int attempt = 0; attempt < 3; ++attempt) CHECK(failover.advance(DialStep::next_remote).has_value());
    failover.succeeded(0, IpAddress{});
    for (int attempt = 0; attempt < 3; ++attempt) CHECK(failover.advance(DialStep::next_remote).has_value());
    CHECK_FALSE(failover.advance(DialStep::next_remote).has_value());
}

TEST_CASE("the address that worked is dialled first, unless the name has moved") {
    const std::vector<ConnectionConfig> remotes(2);
    const auto known = dial_addresses({"192.0.2.1", "192.0.2.2"});
    const auto moved = dial_addresses({"192.0.2.3"});
    for (const bool persist : {false, true}) {
        Failover failover{remotes, {.persist_remote_ip = persist}};
        failover.succeeded(1, known[1]);
        CHECK(failover.entry() == 1);
        CHECK(failover.choose(known) == known[1]);
        CHECK(failover.choose(moved) == (persist ? known[1] : moved[0]));
    }
}

TEST_CASE("a remote is dialled only in its own family") {
    const std::vector<ConnectionConfig> remotes{{.family = Family::v6}};
    Failover failover{remotes, {}};
    CHECK_FALSE(failover.choose(dial_addresses({"192.0.2.1"})));
    CHECK(failover.choose(dial_addresses({"192.0.2.1", "fd00::1"})) == IpAddress::parse("fd00::1"));
    CHECK_FALSE(failover.has_alternative());
}

TEST_CASE("remote-random visits every remote, from any start") {
    const std::vector<ConnectionConfig> remotes(3);
    std::set<std::size_t> starts;
    for (int run = 0; run < 200; ++run) {
        Failover failover{remotes, {.shuffle = true}};
        starts.insert(failover.entry());
        std::set<std::size_t> visited;
        while (visited.insert(failover.entry()).second) failover.advance(DialStep::next_remote);
        REQUIRE(visited.size() == 3);
    }
    CHECK(starts.size() == 3);
}
