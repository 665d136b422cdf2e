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
        if (said_.size() >= most_remembered) said_.clear();
        if (said_.insert(text).second) log::write(level, "{}", fmt::make_format_args(text), false);
    }

private:
    std::set<std::string> said_;
};

}  // namespace vpn::platform
