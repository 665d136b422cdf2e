// The management commands that change a running tunnel's settings.

#include <array>
#include <limits>

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/status/management.hpp"

namespace vpn {

void ManagementDialogue::tune_level(std::string_view name, int Tuning::*level, int most, Arguments arguments) {
    Tuning tuning = process_.tuning();
    if (arguments.empty()) return reply(fmt::format("SUCCESS: {}={}", name, tuning.*level));
    const int wanted = parse_number<int>(arguments[0]).value_or(-1);
    if (wanted < 0 || wanted > most) {
        throw Error{fmt::format("{} level is out of range", name), fmt::format("give a number from 0 to {}", most)};
    }
    tuning.*level = wanted;
    process_.tune(tuning);
    reply(fmt::format("SUCCESS: {} level changed", name));
}

void ManagementDialogue::verb(Arguments arguments) {
    constexpr int most_verbose = 15;
    tune_level("verb", &Tuning::verbosity, most_verbose, arguments);
}

void ManagementDialogue::mute(Arguments arguments) {
    tune_level("mute", &Tuning::mute, std::numeric_limits<int>::max(), arguments);
}

void ManagementDialogue::auth_retry(Arguments arguments) {
    using Retry = CredentialsConfig::Retry;
    constexpr std::array<std::pair<std::string_view, Retry>, 3> ways{
        {{"none", Retry::none}, {"nointeract", Retry::no_interaction}, {"interact", Retry::interact}}};
    Tuning tuning = process_.tuning();
    for (const auto& [name, way] : ways) {
        if (arguments.empty() && way == tuning.retry) return reply(fmt::format("SUCCESS: auth-retry={}", name));
        if (arguments.empty() || arguments[0] != name) continue;
        tuning.retry = way;
        process_.tune(tuning);
        return reply("SUCCESS: auth-retry parameter changed");
    }
    throw Error{"bad auth-retry parameter", "give none, nointeract or interact"};
}

void ManagementDialogue::forget_passwords(Arguments /*arguments*/) {
    process_.forget_passwords();
    reply("SUCCESS: Passwords were forgotten");
}

}  // namespace vpn
