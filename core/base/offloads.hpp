#pragma once

#include <string>
#include <vector>

#include "core/base/text.hpp"

namespace vpn {

/// The kernel's offloads: those that `no-offload` leaves allowed, or those in force.
struct Offloads {
    bool checksum = true;  ///< the device leaves checksums to us; tso and uso need it
    bool tso = true;       ///< TCP crosses the device in large packets, both ways
    bool uso = true;       ///< so does UDP
    bool gso = true;       ///< one system call sends a run of datagrams
    bool gro = true;       ///< one receives a run

    static constexpr Offloads none() { return {false, false, false, false, false}; }
    [[nodiscard]] std::vector<std::string> names() const {
        std::vector<std::string> on;
        if (checksum) on.emplace_back("checksum");
        if (tso) on.emplace_back("TSO");
        if (uso) on.emplace_back("USO");
        if (gso) on.emplace_back("GSO");
        if (gro) on.emplace_back("GRO");
        return on;
    }
    [[nodiscard]] std::string to_string() const { return *this == none() ? "none" : join(names(), ", "); }
    friend bool operator==(const Offloads&, const Offloads&) = default;
};

}  // namespace vpn
