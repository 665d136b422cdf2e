#pragma once

#include <string>

namespace vpn::platform {

/// The kernel's offloads: those allowed by the configuration, or those in force.
struct Offloads {
    bool checksum = true;  ///< the device leaves checksums to us; tso and uso need it
    bool tso = true;       ///< TCP crosses the device in large packets, both ways
    bool uso = true;       ///< so does UDP
    bool gso = true;       ///< one system call sends a run of datagrams
    bool gro = true;       ///< one receives a run

    static constexpr Offloads none() { return {false, false, false, false, false}; }
    /// "checksum, TSO, USO, GSO, GRO", or "none".
    [[nodiscard]] std::string to_string() const;

    friend bool operator==(const Offloads&, const Offloads&) = default;
};

}  // namespace vpn::platform
