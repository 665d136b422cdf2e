#include "core/client/server_messages.hpp"

#include "core/base/text.hpp"
#include "crypto/encoding.hpp"

namespace vpn {
namespace {

using peering::Ended;

std::string with_server_text(std::string_view ours, std::string_view theirs) {
    return std::string{ours} + (theirs.empty() ? "" : ": " + printable(theirs));
}

/// Removes a leading "[...]" and returns what was inside.
std::string_view take_bracketed(std::string_view& text) {
    if (!text.starts_with('[')) return {};
    const auto [inside, rest] = cut(text.substr(1), ']');
    text = rest;
    return inside;
}

/// "[backoff 7,advance no]:text"
Ended read_temporary_refusal(std::string_view text) {
    Ended ended{Ended::Cause::restart};
    for (const std::string_view flag : split(take_bracketed(text), ',')) {
        const auto [name, value] = cut(trim(flag), ' ');
        if (name == "backoff") ended.backoff = Seconds{parse_number<std::uint16_t>(value).value_or(0)};
        if (name == "advance" && value == "no") ended.advance = Advance::same_address;
        if (name == "advance" && value == "remote") ended.advance = Advance::next_remote;
    }
    ended.reason = with_server_text("AUTH_FAILED for now; the server asks us to try again", cut(text, ':').second);
    return ended;
}

/// "CRV1:flags:state:base64(user):prompt"
peering::DynamicChallenge read_dynamic_challenge(std::string_view text) {
    const auto [flags, after_flags] = cut(cut(text, ':').second, ':');
    const auto [state, after_state] = cut(after_flags, ':');
    const auto [user, prompt] = cut(after_state, ':');
    return {std::string{state}, printable(text_of(crypto::from_base64(user).value_or(Buffer{}))), printable(prompt),
            flags.find('E') != std::string_view::npos, printable(text)};
}

}  // namespace

Ended read_refusal(std::string_view text) {
    if (text.starts_with("TEMP")) return read_temporary_refusal(text.substr(4));
    if (text.starts_with("CRV1:")) {
        return {.cause = Ended::Cause::auth_failed,
                .reason = "AUTH_FAILED: the server asks a further question",
                .advance = Advance::same_address,
                .challenge = read_dynamic_challenge(text)};
    }
    if (text.starts_with("Data channel cipher negotiation failed")) {
        return {Ended::Cause::bad_push, with_server_text("AUTH_FAILED", text)};
    }
    return {Ended::Cause::auth_failed,
            text.empty() ? "AUTH_FAILED: the server refused us; check any user name and password, or see its log"
                         : with_server_text("AUTH_FAILED: the server refused us", text),
            Advance::same_address};
}

Ended read_restart(std::string_view text) {
    const std::string_view flags = take_bracketed(text);
    if (text.starts_with(':')) text.remove_prefix(1);
    return {.cause = Ended::Cause::restart,
            .reason = with_server_text("the server told us to reconnect", text),
            .advance = flags.find('N') != std::string_view::npos ? Advance::next_remote : Advance::same_address,
            .wants_new_login = flags.find('P') == std::string_view::npos};
}

std::optional<Seconds> read_pending_timeout(std::string_view text) {
    for (const std::string_view item : split(text, ',')) {
        const auto [name, value] = cut(item, ' ');
        const auto seconds = parse_number<std::uint32_t>(value);
        if (name == "timeout" && seconds) return Seconds{*seconds};
    }
    return std::nullopt;
}

std::optional<peering::Challenge> read_challenge(std::string_view text) {
    using Kind = peering::Challenge::Kind;
    const auto [method, rest] = cut(text, ':');
    const auto [flags, prompt] = cut(rest, ':');
    if (method == "CR_TEXT") return {{Kind::text, printable(prompt), flags.find('E') != std::string_view::npos}};
    if (method == "WEB_AUTH") return {{Kind::url, printable(prompt)}};
    if (method == "OPEN_URL") return {{Kind::url, printable(rest)}};
    return std::nullopt;
}

}  // namespace vpn
