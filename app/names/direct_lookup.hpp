#pragma once

#include <string>

#include "app/names/name_exchange.hpp"

namespace vpn::app {

/// Nothing if DNS cannot carry the name.
std::optional<Buffer> make_address_query(const std::string& name, Family family);

/// Finds the VPN server's addresses during an outage, when the host's own resolver leads into the dead tunnel.
/// The name is asked as it is written: there is no search list and no hosts file.
class DirectLookup {
public:
    /// Asks `servers` in turn for the A and AAAA records of `name`. `open_socket` gives an unbound non-blocking UDP
    /// socket that is routed around the tunnel, or throws Error. `done` is called once, from the loop, never from the
    /// constructor and not once this is gone; it may destroy this object. It is given at most 32 addresses, IPv4
    /// first. No addresses means failure.
    DirectLookup(asio::io_context& io, const std::string& name, std::vector<Endpoint> servers,
                 std::function<platform::Fd(Family)> open_socket, std::function<void(std::vector<IpAddress>)> done,
                 NamePatience patience = {});

private:
    void handle_answer(Family family, Bytes answer);

    std::function<void(std::vector<IpAddress>)> done_;
    std::vector<IpAddress> found_;
    bool has_one_answer_ = false;
    std::optional<NameExchange> v4_;
    std::optional<NameExchange> v6_;
};

}  // namespace vpn::app
