#include <doctest/doctest.h>
#include <sys/socket.h>

#include <set>

#include "app/bench/traffic.hpp"

using namespace vpn;
using namespace vpn::app;
using namespace vpn::app::bench;

namespace {

bool mentions(const std::string& text, std::string_view part) {
    return text.find(part) != std::string::npos;
}

SocketPair local_pair() {
    int ends[2];
    REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    return {platform::Fd{ends[0]}, platform::Fd{ends[1]}};
}

}  // namespace

TEST_CASE("a figure ignores the highest and the lowest fifth of its runs") {
    const Figure figure = Figure::of({1000, 9, 11, 0, 10});
    CHECK(figure.mean == 10);
    CHECK(figure.low == 9);
    CHECK(figure.high == 11);
    CHECK(figure.spread() == doctest::Approx(0.1));
    CHECK(Figure::of({4, 2}).mean == 3);
}

TEST_CASE("the plan has the ladder by default, extras on request, and no two rows of one name") {
    CHECK(plan_cases({}).size() == 1 + 2 * 6 + 6 + 2);
    const auto all = plan_cases({.sizes = true, .load = true, .compression = true, .nat = true});
    std::set<std::string> names;
    std::set<std::string> groups;
    for (const Case& row : all) {
        names.insert(row.name);
        groups.insert(row.group);
    }
    CHECK(names.size() == all.size());
    CHECK(names.contains(std::string{default_case_name}));
    CHECK(groups == std::set<std::string>{"ladder", "offloads", "paced", "sizes", "load", "compression", "nat"});
    CHECK(plan_cases({.only = "gcm"}).size() == 2);
    CHECK(plan_cases({.only = "nat", .nat = true}).size() == 2);
    CHECK(plan_cases({.only = "load"}).size() == 1);  // and not "without any offload"
}

TEST_CASE("options that would measure nothing are refused") {
    CHECK_THROWS_WITH_AS(plan_cases({.only = "rot13"}), doctest::Contains("no row matches 'rot13'"), ConfigError);
    CHECK_THROWS_AS(plan_cases({.runs = 0}), ConfigError);
    CHECK_THROWS_AS(plan_cases({.seconds = 0}), ConfigError);
    CHECK_THROWS_AS(plan_cases({.seconds = std::numeric_limits<double>::quiet_NaN()}), ConfigError);
}

TEST_CASE("busy time is what the CPUs had, less idling and what the hypervisor took") {
    const std::string_view stat = "cpu  1 1 1 700 200 1 1 100 0 0\ncpu0 0\ncpu1 0\nintr 5\n";
    CHECK(busy_seconds(stat, 8) == doctest::Approx(2 * 8 - 10));
    CHECK_THROWS_AS(busy_seconds("", 8), Error);
}

TEST_CASE("sizing is one end's share of the default row, and is left out if that row failed") {
    Results results{.machine = {"A<B & C", 2, "6.1"}, .runs = 1, .seconds = 1};
    results.rows.push_back({.what = {"ladder", std::string{default_case_name}}, .cpu_ns_per_byte = {1.6, 1.6, 1.6}});
    CHECK(mentions(format_sizing(results), "0.10 cores for 1 Gbit/s and 1.0 for 10 Gbit/s"));
    CHECK(mentions(format_svg(results), "A&lt;B &amp; C"));

    results.rows[0].error = "no such cipher";
    CHECK(format_sizing(results).empty());
    CHECK(mentions(format_row(results, 0), "failed: no such cipher"));
    CHECK(mentions(format_json(results), R"("sizing": null)"));
    CHECK_FALSE(mentions(format_json(results), "gbit_per_second"));
}

TEST_CASE("traffic is counted for the time asked, and a connection that breaks gives no figure") {
    CompetingLoad none{0};
    const Buffer payload = make_payload(Payload::text, 4096);
    const Sample transfer = run_transfer(local_pair(), payload, 1000, 20ms, none);
    CHECK(transfer.count >= 1000);
    CHECK(transfer.took.seconds >= 0.02);
    CHECK(run_requests(local_pair(), payload, 20ms, none).count >= 1);

    SocketPair broken = local_pair();
    ::shutdown(broken.near.get(), SHUT_WR);
    CHECK_THROWS_AS(run_transfer(std::move(broken), payload, 1000, 20ms, none), Error);
}
