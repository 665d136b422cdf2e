#pragma once

#include <cstdint>

#include "core/status/report.hpp"

namespace vpn {

/// What an operator can ask of a running tunnel. The client and server roles implement it; all on the control thread.
class TunnelControl {
public:
    virtual ~TunnelControl() = default;

    /// Leaves `clients` empty unless asked, as the list may be long.
    [[nodiscard]] virtual TunnelReport report(bool with_clients) const = 0;
    /// Applies the configuration as it now is on disk. Throws Error, and changes nothing, if that is bad.
    virtual void reload() = 0;
    /// A server reads its CRLs now, and drops whom they revoke. Throws Error if `path` is its CRL, and is unusable.
    virtual void apply_revocations(std::string_view /*path*/) {}
    /// Drops the client with that ClientReport::id, if there is one. It is told to connect again, or to `halt`.
    virtual void kick(std::uint64_t client_id, bool halt) = 0;
};

}  // namespace vpn
