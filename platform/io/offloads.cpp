#include "platform/io/offloads.hpp"

#include <vector>

#include "core/base/text.hpp"

namespace vpn::platform {

std::string Offloads::to_string() const {
    std::vector<std::string> names;
    if (checksum) names.emplace_back("checksum");
    if (tso) names.emplace_back("TSO");
    if (uso) names.emplace_back("USO");
    if (gso) names.emplace_back("GSO");
    if (gro) names.emplace_back("GRO");
    return names.empty() ? "none" : join(names, ", ");
}

}  // namespace vpn::platform
