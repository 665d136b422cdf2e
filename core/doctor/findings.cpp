#include "core/doctor/findings.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/base/version.hpp"

namespace vpn::doctor {
namespace {

std::string_view status_name(Finding::Status status) {
    return std::array{"ok", "skipped", "warning", "fault"}.at(static_cast<std::size_t>(status));
}

}  // namespace

const Finding* likely_cause(const std::vector<Finding>& findings) {
    const auto worst = std::ranges::max_element(findings, {}, &Finding::status);
    return worst != findings.end() && worst->status >= Finding::Status::warning ? &*worst : nullptr;
}

ExitCode exit_code_for(const Finding& cause) {
    if (cause.check == "configuration") return ExitCode::bad_config;
    return cause.check == "reachability" ? ExitCode::unreachable : ExitCode::failure;
}

std::string format_findings(const Subject& subject, const std::vector<Finding>& findings) {
    std::string text =
        fmt::format("{}: {}\n", printable(subject.name), subject.is_running() ? "running" : "not running");
    const Finding* cause = likely_cause(findings);
    for (const Finding& each : findings) {
        text +=
            fmt::format("  {:<9}{:<15}{}\n", status_name(each.status), each.check,
                        printable(each.fix.empty() || &each == cause ? each.detail : each.detail + "; " + each.fix));
    }
    if (cause != nullptr)
        return text + fmt::format("Likely cause: {}\nFix: {}\n", printable(cause->detail), printable(cause->fix));
    const auto skipped = std::ranges::count(findings, Finding::Status::skipped, &Finding::status);
    return text + (skipped == 0 ? "Nothing found.\n" : fmt::format("Nothing found, with {} skipped.\n", skipped));
}

std::string findings_json(const Subject& subject, const std::vector<Finding>& findings) {
    using Json = nlohmann::ordered_json;
    const auto json_of = [](const Finding& each) {
        return Json{{"check", each.check},
                    {"status", status_name(each.status)},
                    {"detail", each.detail},
                    {"fix", each.fix.empty() ? Json{} : Json(each.fix)}};
    };
    Json document{{"version", version()}, {"name", subject.name}, {"running", subject.is_running()}};
    for (const Finding& each : findings) document["checks"].push_back(json_of(each));
    const Finding* cause = likely_cause(findings);
    document["cause"] = cause != nullptr ? json_of(*cause) : Json{};
    return document.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace vpn::doctor
