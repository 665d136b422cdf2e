#include "core/status/log_filter.hpp"

#include "core/base/format.hpp"

namespace vpn {

void LogFilter::write(const log::Line& line, Instant now) {
    flush(now);
    if (within_rate(line, now) && !muted(line)) output_(line.level, line.text);
}

void LogFilter::flush(Instant now) {
    std::erase_if(sites_, [&](const auto& entry) {
        const Site& site = entry.second;
        if (now < site.period_end) return false;
        if (site.suppressed > 0) {
            output_(site.level, fmt::format("{} more like this suppressed: {}", site.suppressed, site.last_suppressed));
        }
        return true;
    });
    if (now == never) report_muted();
}

bool LogFilter::within_rate(const log::Line& line, Instant now) {
    if (line.site == nullptr) return true;
    Site& site = sites_.try_emplace(line.site, Site{now + period, line.level}).first->second;
    if (site.written < burst) {
        ++site.written;
        return true;
    }
    ++site.suppressed;
    site.last_suppressed = line.text;
    return false;
}

bool LogFilter::muted(const log::Line& line) {
    if (mute_ == 0 && run_muted_ == 0) return false;
    std::string shape{line.text};
    std::erase_if(shape, [](char letter) { return letter >= '0' && letter <= '9'; });
    if (shape != run_shape_ || line.level == log::Level::error || mute_ == 0) {
        report_muted();
        run_shape_ = std::move(shape);
        run_level_ = line.level;
        run_length_ = 1;
        return false;
    }
    if (run_length_ < mute_) {
        ++run_length_;
        return false;
    }
    ++run_muted_;
    return true;
}

void LogFilter::report_muted() {
    if (run_muted_ > 0) output_(run_level_, fmt::format("{} more like the last line muted", run_muted_));
    run_muted_ = 0;
}

}  // namespace vpn
