#pragma once

#include "core/base/error.hpp"
#include "core/doctor/facts.hpp"

/// Turns facts into findings, at least one for each check. The checks run in the order in which faults cause each
/// other, from the clock to the offloads, so the likely cause is the first fault or, with none, the first warning.
namespace vpn::doctor {

struct Finding {
    /// A fault stops traffic. A warning slows it, leaks it, or will stop it later.
    enum class Status : std::uint8_t { ok, skipped, warning, fault };

    std::string_view check;
    Status status = Status::ok;
    std::string detail;
    std::string fix;
};

std::vector<Finding> diagnose(const Facts& facts);
/// Null if nothing is wrong.
const Finding* likely_cause(const std::vector<Finding>& findings);
ExitCode exit_code_for(const Finding& cause);

std::string format_findings(const Subject& subject, const std::vector<Finding>& findings);
std::string findings_json(const Subject& subject, const std::vector<Finding>& findings);

}  // namespace vpn::doctor
