#pragma once

#include <string>
#include <string_view>

#include "core/config/client_settings.hpp"
#include "core/server/address_pool.hpp"

namespace vpn {

/// One of a client's tunnel addresses.
struct Assignment {
    std::optional<InterfaceAddress> address;
    bool holds_lease = false;
    bool is_fixed = false;  ///< by ifconfig-push or its kin
};

/// The server's two pools, in the terms of its topology.
class Addressing {
public:
    explicit Addressing(const Config& config);

    /// Makes `assignment` the fixed address if there is one, else one from the family's pool, if there is a pool.
    /// False if that is empty. Names in `owner` that start with a control character stay out of the pool file.
    bool assign(Family family, Assignment& assignment, const std::optional<InterfaceAddress>& fixed,
                const std::string& owner, const std::optional<IpAddress>& wish = std::nullopt);
    void release(Assignment& assignment);

    /// OpenVPN's ifconfig-pool-persist format: lines of "name,IPv4,IPv6". Warns of each line that it cannot use.
    void load(std::string_view text, std::string_view source);
    [[nodiscard]] std::string save() const;

private:
    /// What is wrong with the line, if anything.
    std::string_view load_line(std::string_view line);
    std::optional<AddressPool>& pool(Family family) { return family == Family::v4 ? ipv4_ : ipv6_; }
    [[nodiscard]] InterfaceAddress interface_for(const IpAddress& lease) const;

    DeviceConfig device_;
    std::optional<AddressPool> ipv4_;
    std::optional<AddressPool> ipv6_;
    int ipv4_prefix_ = 0;
    int ipv6_prefix_ = 0;
};

}  // namespace vpn
