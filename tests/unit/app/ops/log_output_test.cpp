#include "app/ops/logging.hpp"
#include "core/base/format.hpp"

#include <doctest/doctest.h>
#include <fcntl.h>

namespace vpn::app {
namespace {

struct LogPipe {
    LogPipe() {
        std::array<int, 2> ends{};
        REQUIRE(::pipe(ends.data()) == 0);
        reader = platform::Fd{ends[0]};
        writer = platform::Fd{ends[1]};
        ::fcntl(reader.get(), F_SETFL, O_NONBLOCK);
    }

    [[nodiscard]] std::string drain() const {
        std::string text(std::size_t{1} << 20, '\0');
        text.resize(std::max<ssize_t>(::read(reader.get(), text.data(), text.size()), 0));
        return text;
    }

    platform::Fd reader;
    platform::Fd writer;
};

}  // namespace

TEST_CASE("warnings and errors are marked, and have a stream of their own") {
    const LogPipe out;
    const LogPipe err;
    LogOutput output{out.writer.get(), err.writer.get()};
    output.write(log::Level::info, "a");
    output.write(log::Level::warning, "b");
    output.write(log::Level::error, "c");
    CHECK(out.drain() == "a\n");
    CHECK(err.drain() == "warning: b\nerror: c\n");
}

TEST_CASE("a log reader that stalls costs lines, and is told how many") {
    const LogPipe pipe;
    LogOutput output{pipe.writer.get(), pipe.writer.get()};
    constexpr std::size_t lines = 2000;
    for (std::size_t line = 0; line < lines; ++line) output.write(log::Level::info, std::string(999, 'x'));
    const std::size_t kept = pipe.drain().size() / 1000;
    REQUIRE(kept < lines);
    output.write(log::Level::info, "back");
    const std::string text = pipe.drain();
    CHECK(text.starts_with(fmt::format("warning: {} log lines were lost", lines - kept)));
    CHECK(text.ends_with("\nback\n"));
}

}  // namespace vpn::app
