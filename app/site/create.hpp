#pragma once

#include "app/site/plan.hpp"
#include "core/base/time.hpp"

namespace vpn::app {

/// Makes a site in a folder that is new or empty, or that an interrupted run left. It becomes a site in one last
/// step, and a failure takes back what was written. Throws Error.
void create_site(const std::string& dir, const SitePlan& plan, UnixTime now);

}  // namespace vpn::app
