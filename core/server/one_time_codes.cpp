#include "core/server/one_time_codes.hpp"

#include <algorithm>
#include <utility>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"

namespace vpn {
namespace {

using crypto::SecretText;
using crypto::TotpSecret;

constexpr std::int64_t steps_of_drift = 1;
constexpr int wrong_codes_before_pause = 5;
constexpr Seconds first_code_pause = 30s;
constexpr Seconds longest_code_pause = 1h;
/// Far longer than a code lasts, since the next run may find the clock set back.
constexpr Seconds used_code_memory = 24h;

/// Apps show it as "123 456".
std::optional<SecretText> as_code(SecretText text) {
    std::erase(text, ' ');
    const bool fits = text.size() == TotpSecret::digits && text.find_first_not_of("0123456789") == SecretText::npos;
    return fits ? std::optional{std::move(text)} : std::nullopt;
}

SecretText decode_challenge_part(std::string_view base64) {
    return SecretText{text_of(crypto::from_base64(base64).value_or(Buffer{}))};
}

Refusal pause_after(std::string_view reason, Duration pause) {
    const std::string wait = fmt::format("too many wrong one-time codes; wait {} s before the next try",
                                         std::chrono::ceil<Seconds>(pause).count());
    return {fmt::format("{}{}", reason, wait), wait};
}

}  // namespace

std::optional<SecretText> take_code(SecretText& password, bool is_checked) {
    const SecretText sent = std::exchange(password, {});
    const auto [form, rest] = cut(sent, ':');
    if (form == "SCRV1") {
        const auto [first, answer] = cut(rest, ':');
        password = decode_challenge_part(first);
        return as_code(decode_challenge_part(answer));
    }
    if (!is_checked) return as_code(form == "CRV1" ? sent.substr(sent.rfind(':') + 1) : sent);
    password = sent.substr(0, sent.size() - std::min(sent.size(), TotpSecret::digits));
    return as_code(sent.substr(password.size()));
}

Refusal ask_for_code(const std::string& user, bool checks_passwords) {
    const std::string reason = "it sent no one-time code, which `totp` in its file demands";
    if (user.empty()) return {reason, "a one-time code is needed; add auth-user-pass, and give it as the password"};
    // The answer to a dynamic challenge comes without the password.
    if (checks_passwords) return {reason, "a one-time code is needed; type it right after the password"};
    return {reason, fmt::format("CRV1:R,E:totp:{}:The 6-digit code from your authenticator app",
                                crypto::to_base64(bytes_of(user.substr(0, max_user_size))))};
}

std::optional<Refusal> OneTimeCodes::check(const TotpSecret& secret, std::string_view code, UnixTime sent,
                                           Instant now) {
    History& history = by_fingerprint_[secret.fingerprint()];
    if (now < history.next_try) return pause_after("", history.next_try - now);

    const std::int64_t current = sent / TotpSecret::seconds_per_step;
    for (std::int64_t step = current + steps_of_drift; step >= current - steps_of_drift; --step) {
        if (!crypto::equal_secrets(bytes_of(secret.code(step)), bytes_of(code))) continue;
        if (step <= history.used_step) {
            return Refusal{"its one-time code is used up", "that one-time code is used up; wait for the next"};
        }
        history = {.used_step = step};
        return std::nullopt;
    }
    const int doublings = ++history.wrong_codes - wrong_codes_before_pause;
    if (doublings < 0) {
        return Refusal{"its one-time code is wrong", "the one-time code is wrong; if that goes on, check the clock"};
    }
    const Seconds pause = std::min(first_code_pause * (1 << std::min(doublings, 16)), longest_code_pause);
    history.next_try = now + pause;
    return pause_after("its one-time code is wrong: ", pause);
}

std::string OneTimeCodes::save(UnixTime now) const {
    std::string text;
    for (const auto& [fingerprint, history] : by_fingerprint_) {
        if (history.used_step < (now - used_code_memory.count()) / TotpSecret::seconds_per_step) continue;
        text += fmt::format("{} {}\n", fingerprint, history.used_step);
    }
    return text;
}

void OneTimeCodes::load(std::string_view text) {
    for (const std::string_view line : split(text, '\n')) {
        const auto [fingerprint, number] = cut(line, ' ');
        if (const auto step = parse_number<std::int64_t>(number)) by_fingerprint_[std::string{fingerprint}] = {*step};
    }
}

}  // namespace vpn
