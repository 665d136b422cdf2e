#pragma once

#include <poll.h>

#include <string>
#include <vector>

#include "platform/helper/protocol.hpp"
#include "platform/host/firewall.hpp"
#include "platform/host/route_keeper.hpp"
#include "platform/host/tunnel_dns.hpp"

namespace vpn::platform {

/// One tunnel's device, addresses, routes, DNS and NAT, as the requests describe them. Each call works out what the
/// host should have, records each difference in the Journal, and then makes it. Whatever another program undoes is
/// done again, and all is undone when this is destroyed.
class NetworkSetup {
public:
    /// With a `private_folder`, this is the namespace of `vpn exec`: see Host.
    explicit NetworkSetup(const std::optional<std::string>& private_folder);

    Journal& journal() { return journal_; }
    KeptTables& tables() { return tables_; }
    /// Empty while there is none.
    [[nodiscard]] std::string device_name() const { return wishes_.device != 0 ? device_name_ : ""; }

    void adopt(const Policy& policy);
    OpenedDevice open_device(int queues, const LinkSettings& settings, std::vector<Fd>& opened);
    void release_device(bool hold);
    void set_link(const LinkSettings& settings);
    [[nodiscard]] std::uint64_t device_drops() const;

    void set_addresses(const std::vector<InterfaceAddress>& addresses);
    void set_routes(const Routes& routes);
    void spare_server(const Endpoint& server, bool alone);
    void spare_port(Transport transport, std::uint16_t port);
    std::vector<Endpoint> spare_name_servers();
    void set_dns(DnsSettings settings);
    void set_nat(const std::vector<Network>& networks);

    /// Call follow_host() once poll() has spoken of these, or at next_repair(). Routes that came while `scripts_ran`
    /// are the administrator's.
    void add_watches(std::vector<pollfd>& watched) const;
    void follow_host(std::span<const pollfd> watched, bool scripts_ran);
    [[nodiscard]] Instant next_repair() const { return next_repair_; }

private:
    void require_device() const;
    void add_addresses();
    void match_routing();
    void match_guards();
    void match_dns();
    void repair();
    [[nodiscard]] bool guards_dns() const { return routing_.is_full && !wishes_.routes.bypass_dns; }
    [[nodiscard]] bool is_bypassed(const IpAddress& address) const;
    std::vector<Endpoint> borrow_name_servers();

    std::optional<std::string> private_folder_;
    Journal journal_;
    KeptTables tables_;
    RouteKeeper keeper_{journal_, private_folder_.has_value()};
    Policy policy_;

    std::string device_name_;
    std::vector<InterfaceAddress> addresses_;
    RoutingWishes wishes_;
    RoutingOutcome routing_;
    std::optional<TunnelDns> dns_;
    std::optional<DnsSettings> dns_settings_;  ///< as they were asked for
    std::vector<Network> nat_;

    bool has_routed_ = false;  ///< some policy has allowed it
    Instant next_repair_ = never;
    Instant rested_at_{};
    Remarks remarks_;
};

}  // namespace vpn::platform
