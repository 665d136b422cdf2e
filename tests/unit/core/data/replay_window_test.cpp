#include "core/data/replay_window.hpp"

#include <doctest/doctest.h>

#include <random>
#include <set>

namespace vpn {
namespace {

TEST_CASE("a late packet is accepted once and only once, and id zero never") {
    ReplayWindow window{64};
    CHECK_FALSE(window.accept(0));
    REQUIRE(window.accept(100));
    CHECK_FALSE(window.accept(100));
    CHECK(window.accept(37));
    CHECK_FALSE(window.accept(37));
    CHECK_FALSE(window.accept(36));
}

TEST_CASE("the replay window agrees with a set of all ids seen") {
    for (const std::uint32_t size : {1U, 64U, 65U, ReplayWindow::max_size}) {
        for (const std::uint64_t start : {std::uint64_t{1}, std::uint64_t{0xffff0000}, UINT64_MAX - 50'000'000}) {
            std::minstd_rand random{size};
            ReplayWindow window{size};
            std::set<std::uint64_t> seen;
            std::uint64_t highest = 0;
            for (int turn = 0; turn < 4000; ++turn) {
                const std::uint64_t base = std::max(highest, start);
                const std::uint64_t reach = random() % 4 == 0 ? size - 2 + random() % 130 : random() % 70;
                const std::uint64_t id = random() % 3 == 0 ? base + reach % 9000 : base - std::min(base, reach % 9000);
                const bool expected = id != 0 && (id > highest || highest - id < size) && seen.insert(id).second;
                REQUIRE(window.accept(id) == expected);
                highest = std::max(highest, id);
            }
        }
    }
}

TEST_CASE("a later time starts a new window, and an earlier one is refused") {
    ReplayWindow window;
    REQUIRE(window.accept(50000, 1000));
    CHECK_FALSE(window.accept(50001, 999));
    CHECK_FALSE(window.accept(0, 2000));
    CHECK(window.accept(50001, 1000));
    CHECK(window.accept(1, 1001));
    CHECK_FALSE(window.accept(1, 1001));
    CHECK_FALSE(window.accept(50002, 1000));
}

}  // namespace
}  // namespace vpn
