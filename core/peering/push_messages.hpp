#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

/// How a list of options travels: in PUSH_REPLY messages at first, and as changes in PUSH_UPDATE messages later.
namespace vpn {

using PushedOptions = std::vector<std::string>;
using OptionNames = std::initializer_list<std::string_view>;

inline constexpr std::string_view push_request = "PUSH_REQUEST";
inline constexpr std::string_view push_reply = "PUSH_REPLY";
inline constexpr std::string_view push_update = "PUSH_UPDATE";

PushedOptions options_named(const PushedOptions& options, OptionNames names);

/// As many messages of that kind as the options need.
std::vector<std::string> pack_push(std::string_view kind, std::span<const std::string> options);

/// Joins the parts of one push.
class PushCollector {
public:
    enum class Progress : std::uint8_t { incomplete, complete, too_large };

    /// `options` is a message without its first word.
    Progress add(std::string_view options);
    PushedOptions take();

private:
    PushedOptions options_;
    std::size_t bytes_ = 0;
};

/// The update that turns one list into the other, as far as a live session can change; empty if there is nothing to do.
PushedOptions push_difference(const PushedOptions& before, const PushedOptions& after);
bool routes_differ(const PushedOptions& before, const PushedOptions& after);
/// False, with `options` left as they were, if the update needs a new connection.
bool apply_push_update(PushedOptions& options, const PushedOptions& update);

}  // namespace vpn
