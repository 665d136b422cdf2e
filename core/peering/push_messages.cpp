#include "core/peering/push_messages.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/base/text.hpp"
#include "core/config/push.hpp"

namespace vpn {
namespace {

constexpr std::size_t max_push_message = 1023;
constexpr std::size_t max_push_bytes = std::size_t{2} << 20;
constexpr std::string_view more_follows = "push-continuation 2";
constexpr std::string_view last_part = "push-continuation 1";

const OptionNames route_options{
    "route", "route-ipv6", "route-gateway", "route-metric", "redirect-gateway", "redirect-private", "block-ipv6"};
const OptionNames dns_options{"dns", "dhcp-option", "block-outside-dns"};
/// We take updates of these, but send none: not every client does.
const OptionNames device_and_timer_options{"ifconfig",  "ifconfig-ipv6", "topology",    "tun-mtu",
                                           "keepalive", "ping",          "ping-restart"};

bool is_updatable(std::string_view name) {
    return std::ranges::any_of(std::array{route_options, dns_options, device_and_timer_options},
                               [&](OptionNames names) { return std::ranges::count(names, name) > 0; });
}

PushedOptions difference_in(OptionNames names, const PushedOptions& before, const PushedOptions& after) {
    PushedOptions update;
    for (const std::string_view name : names) {
        const PushedOptions wanted = options_named(after, {name});
        if (wanted == options_named(before, {name})) continue;
        if (wanted.empty()) update.push_back("-" + std::string{name});
        update.insert(update.end(), wanted.begin(), wanted.end());
    }
    return update;
}

bool take_mark(std::string_view& option, char mark) {
    if (!option.starts_with(mark)) return false;
    option.remove_prefix(1);
    return true;
}

}  // namespace

PushedOptions options_named(const PushedOptions& options, OptionNames names) {
    PushedOptions found;
    std::ranges::copy_if(options, std::back_inserter(found), [&](const std::string& option) {
        return std::ranges::count(names, pushed_option_name(option)) > 0;
    });
    return found;
}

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
    PushedOptions update = difference_in(route_options, before, after);
    std::ranges::move(difference_in(dns_options, before, after), std::back_inserter(update));
    return update;
}

bool routes_differ(const PushedOptions& before, const PushedOptions& after) {
    return !difference_in(route_options, before, after).empty();
}

bool apply_push_update(PushedOptions& options, const PushedOptions& update) {
    std::set<std::string_view> replaced;
    PushedOptions added;
    for (std::string_view option : update) {
        const bool removal = take_mark(option, '-');
        const bool optional = take_mark(option, '?');
        if (!is_updatable(pushed_option_name(option))) {
            if (optional) continue;
            return false;
        }
        replaced.insert(pushed_option_name(option));
        if (!removal) added.emplace_back(option);
    }
    std::erase_if(options, [&](const std::string& option) { return replaced.contains(pushed_option_name(option)); });
    options.insert(options.end(), added.begin(), added.end());
    return true;
}

}  // namespace vpn
