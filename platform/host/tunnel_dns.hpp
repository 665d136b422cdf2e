#pragma once

#include "platform/host/journal.hpp"
#include "platform/host/remarks.hpp"

namespace vpn::platform {

/// Keeps one device's DNS settings in force, through whatever is in charge of the host's. The Journal undoes them.
///   find the back end -> choose the first servers that it can use -> apply -> watch, and apply again what was changed
/// If the back end fails, or programs do not go through it, resolv.conf itself is edited.
class TunnelDns {
public:
    /// With a `private_folder`, they go to a file `resolv.conf` there and the host is left alone.
    TunnelDns(Journal& journal, std::string device, int device_index, const std::optional<std::string>& private_folder);

    void set(DnsSettings settings);

    /// The user that systemd-resolved runs as, if every name is meant for the tunnel: it cannot be told not to ask
    /// other links as well.
    [[nodiscard]] std::optional<std::uint32_t> resolver_to_confine() const;

    /// Becomes readable when keep() should be called. May be -1.
    [[nodiscard]] int watch() const { return watch_.get(); }
    void keep();

private:
    bool try_back_end(DnsBackEnd back_end, bool plain_only);
    DnsChoice choose(bool plain_only);
    void claim_domains();
    [[nodiscard]] DnsSettings chosen_settings() const;

    Journal& journal_;
    bool isolated_;
    DnsEntry file_entry_;  ///< those of the other back ends differ only in that
    DnsSettings settings_;
    DnsChoice chosen_;
    bool edits_file_ = false;
    std::optional<std::vector<std::string>> link_domains_;  ///< as last given to systemd-resolved, while it is used
    Fd watch_;
    Remarks remarks_;
};

}  // namespace vpn::platform
