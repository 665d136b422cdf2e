#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/base/log.hpp"
#include "core/base/time.hpp"

namespace vpn {

/// Thins out repeated log lines, and says how many it left out. For one thread at a time.
class LogFilter {
public:
    using Output = std::function<void(log::Level, std::string_view)>;

    /// A rate-limited site may log this many lines in each period.
    static constexpr int burst = 10;
    static constexpr Duration period = 10s;

    explicit LogFilter(Output output) : output_{std::move(output)} {}

    /// --mute: at most this many lines in a row that differ only in their digits. 0 is no limit. Errors always pass.
    void set_mute(int most_in_a_row) { mute_ = most_in_a_row; }

    void write(const log::Line& line, Instant now);
    /// Reports what has been left out in periods that have ended by `now`; `never` reports all.
    void flush(Instant now);

private:
    struct Site {
        Instant period_end;
        log::Level level = log::Level::info;
        int written = 0;
        std::uint64_t suppressed = 0;
        std::string last_suppressed;
    };

    bool within_rate(const log::Line& line, Instant now);
    bool muted(const log::Line& line);
    void report_muted();

    Output output_;
    /// Bounded by the number of places in the program that log.
    std::map<const void*, Site> sites_;
    int mute_ = 0;
    std::string run_shape_;
    log::Level run_level_ = log::Level::info;
    int run_length_ = 0;
    std::uint64_t run_muted_ = 0;
};

}  // namespace vpn
