#include "core/status/log_filter.hpp"
#include "core/base/format.hpp"

#include <doctest/doctest.h>

#include <vector>

namespace vpn::test {
namespace {

struct FilteredLog {
    void say(const std::string& text, const void* site = nullptr, log::Level level = log::Level::info) {
        filter.write({level, text, site}, now);
    }

    std::vector<std::string> lines;
    LogFilter filter{[this](log::Level, std::string_view text) { lines.emplace_back(text); }};
    Instant now{1s};
};

}  // namespace

TEST_CASE_FIXTURE(FilteredLog, "a flooded log site gives a burst and then a count, and silences no other") {
    for (int index = 0; index < 1000; ++index) say(fmt::format("junk {}", index), &lines);
    CHECK(lines.size() == LogFilter::burst);
    say("other site", &now);
    CHECK(lines.back() == "other site");

    filter.flush(now + LogFilter::period - 1s);
    CHECK(lines.back() == "other site");
    now += LogFilter::period;
    filter.flush(now);
    CHECK(lines.back() == "990 more like this suppressed: junk 999");
    say("junk again", &lines);
    filter.flush(never);
    CHECK(lines.back() == "junk again");
}

TEST_CASE_FIXTURE(FilteredLog, "lines without a site have no rate limit") {
    for (int index = 0; index < 100; ++index) say("same");
    CHECK(lines.size() == 100);
}

TEST_CASE_FIXTURE(FilteredLog, "mute cuts a run of like lines short, but never errors") {
    filter.set_mute(2);
    for (int index = 8; index < 13; ++index) say(fmt::format("try {}", index));
    for (int index = 0; index < 3; ++index) say("bad", nullptr, log::Level::error);
    CHECK(lines == std::vector<std::string>{"try 8", "try 9", "3 more like the last line muted", "bad", "bad", "bad"});
}

}  // namespace vpn::test
