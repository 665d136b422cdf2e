#include "core/peering/push_messages.hpp"

#include <algorithm>
#include <array>

#include "core/base/text.hpp"
#include "core/config/push.hpp"

namespace vpn {
namespace {

constexpr std::size_t max_push_message = 1023;
constexpr std::size_t max_push_bytes = std::size_t{2} << 20;
constexpr std::string_view more_follows = "push-continuation 2";
constexpr std::string_view last_part = "push-continuation 1";

constexpr std::array<std::string_view, 10> updatable_options{
    "route",       "route-ipv6",       "route-gateway",    "route-metric", "dns",
    "dhcp-option", "redirect-gateway", "redirect-private", "block-ipv6",   "block-outside-dns"};

PushedOptions options_named(const PushedOptions& options, std::string_view name) {
    PushedOptions found;
    std::copy_if(options.begin(), options.end(), std::back_inserter(found),
                 [&](const std::string& option) { return pushed_option_name(option) == name; });
    return found;
}

bool take_mark(std::string_view& option, char mark) {
    if (!option.starts_with(mark)) return false;
    option.remove_prefix(1);
    return true;
}

}  // namespace

std::vector<std::string> pack_push(std::string_view kind, std::span<const std::string> options) {
    std::vector<std::string> messages{std::string{kind}};
    for (const std::string& option : options) {
        const bool fits = messages.back().size() + option.size() + more_follows.size() + 2 <= max_push_message;
        if (!fits && messages.back() != kind) {
            messages.back().append(",").append(more_follows);
            messages.emplace_back(kind);
        }
        messages.back().append(",").append(option);
    }
    if (messages.size() > 1) messages.back().append(",").append(last_part);
    return messages;
}

PushCollector::Progress PushCollector::add(std::string_view options) {
    bytes_ += options.size() + 1;
    Progress progress = Progress::complete;
    for (const std::string_view piece : split(options, ',')) {
        const std::string_view option = trim(piece);
        if (option == more_follows) progress = Progress::incomplete;
        if (option != more_follows && option != last_part) options_.emplace_back(option);
    }
    return bytes_ > max_push_bytes || options_.size() > max_pushed_options ? Progress::too_large : progress;
}

PushedOptions PushCollector::take() {
    bytes_ = 0;
    return std::exchange(options_, {});
}

PushedOptions push_difference(const PushedOptions& before, const PushedOptions& after) {
    PushedOptions update;
    for (const std::string_view name : updatable_options) {
        const PushedOptions wanted = options_named(after, name);
        if (wanted == options_named(before, name)) continue;
        if (wanted.empty()) update.push_back("-" + std::string{name});
        update.insert(update.end(), wanted.begin(), wanted.end());
    }
    return update;
}

bool apply_push_update(PushedOptions& options, const PushedOptions& update) {
    std::array<bool, updatable_options.size()> replaced{};
    PushedOptions added;
    for (std::string_view option : update) {
        const bool removal = take_mark(option, '-');
        const bool optional = take_mark(option, '?');
        const auto* name = std::find(updatable_options.begin(), updatable_options.end(), pushed_option_name(option));
        if (name == updatable_options.end()) {
            if (optional) continue;
            return false;
        }
        replaced.at(name - updatable_options.begin()) = true;
        if (!removal) added.emplace_back(option);
    }
    for (std::size_t i = 0; i < replaced.size(); ++i) {
        if (!replaced.at(i)) continue;
        std::erase_if(options,
                      [&](const auto& option) { return pushed_option_name(option) == updatable_options.at(i); });
    }
    options.insert(options.end(), added.begin(), added.end());
    return true;
}

}  // namespace vpn
