#pragma once

#include "platform/host/journal.hpp"
#include "platform/host/remarks.hpp"

namespace vpn::platform {

/// Keeps one device's DNS settings in force, through whatever is in charge of the host's. The Journal undoes them.
class TunnelDns {
public:
    /// With a `private_folder`, they go to a file `resolv.conf` there and the host is left alone.
    TunnelDns(Journal& journal, std::string device, int device_index, const std::optional<std::string>& private_folder);

    void set(DnsSettings settings);

    /// Becomes readable when keep() should be called. May be -1.
    [[nodiscard]] int watch() const { return watch_.get(); }
    void keep();

private:
    bool try_back_end(DnsBackEnd back_end);
    [[nodiscard]] DnsEntry entry(DnsBackEnd back_end) const;

    Journal& journal_;
    std::string device_;
    int device_index_;
    bool isolated_;
    std::string resolv_conf_;
    DnsSettings settings_;
    Fd watch_;
    Remarks remarks_;
};

}  // namespace vpn::platform
