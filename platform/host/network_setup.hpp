#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/base/log.hpp"
#include "platform/helper/protocol.hpp"
#include "platform/host/firewall.hpp"
#include "platform/host/journal.hpp"
#include "platform/host/route_plan.hpp"
#include "platform/host/tunnel_dns.hpp"

namespace vpn::platform {

/// One tunnel's device, addresses, routes, DNS and NAT, as the requests describe them. Needs CAP_NET_ADMIN.
/// Each call works out what the host should have, records each difference in the Journal, and then makes it.
/// Undoes them all when it is destroyed.
class NetworkSetup {
public:
    /// With a `private_folder`, this is the namespace of `vpn exec`: see Host.
    explicit NetworkSetup(const std::optional<std::string>& private_folder);

    Journal& journal() { return journal_; }
    KeptTables& tables() { return tables_; }

    OpenedDevice open_device(const Policy& policy, int queues, const LinkSettings& settings, std::vector<Fd>& opened);
    void release_device();
    void set_link(const LinkSettings& settings);
    [[nodiscard]] std::uint64_t device_drops() const;

    void set_addresses(const std::vector<InterfaceAddress>& addresses);
    void set_routes(const Routes& routes);
    void set_dns(const DnsSettings& settings);
    void set_nat(const std::vector<Network>& networks);

    /// Becomes readable when keep_dns() should be called. -1 unless resolv.conf has been edited.
    [[nodiscard]] int dns_watch() const { return dns_ ? dns_->watch() : -1; }
    void keep_dns() { dns_.value().keep(); }

private:
    void require_device() const;
    void apply_routes();
    void install(const RoutePlan& plan);
    void guard_addresses(const std::vector<LinkAddress>& addresses);
    [[nodiscard]] FirewallTable own_table(std::string_view job) const;
    [[nodiscard]] int put_table(std::string_view job, std::vector<nft::Chain> chains);
    void remove_table(std::string_view job);

    std::optional<std::string> private_folder_;
    bool isolated_;
    Journal journal_;
    KeptTables tables_;

    std::string device_name_;
    int device_ = 0;
    bool tap_ = false;

    std::optional<Routes> routes_;
    std::optional<TunnelDns> dns_;
    std::vector<Endpoint> dns_servers_;
    std::vector<Network> nat_;
    std::vector<IpAddress> guarded_;
    Remarks remarks_;
};

std::optional<Gateway> find_default_gateway(Family family);

}  // namespace vpn::platform
