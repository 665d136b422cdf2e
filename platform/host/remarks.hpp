#pragma once

#include <set>
#include <string>

#include "core/base/log.hpp"

namespace vpn::platform {

/// The host is looked at again after each change, and what was found before is no news.
class Remarks {
public:
    void say_once(const std::string& text, log::Level level = log::Level::warning) {
        constexpr std::size_t most_remembered = 1024;
        if (said_.contains(text)) return;
        const bool is_remembered = said_.size() < most_remembered && said_.insert(text).second;
        log::write(level, "{}", fmt::make_format_args(text), !is_remembered);
    }

private:
    std::set<std::string> said_;
};

}  // namespace vpn::platform
