#pragma once

#include "app/names/name_forwarder.hpp"
#include "core/tunnel/messages.hpp"

namespace vpn::platform {
class Host;
}

namespace vpn::app {

/// Runs a NameForwarder on the tunnel's device for as long as the Tunnel wants one.
class NameService {
public:
    NameService(asio::io_context& io, platform::Host& host, NameForwarder::FindClient find_client,
                NameForwarder::Consult consult)
        : io_{io}, host_{host}, find_client_{std::move(find_client)}, consult_{std::move(consult)} {}

    /// If the port cannot be had, it says so once, and tries again at the next order.
    input::NamesServed follow(const effect::ServeNames& order);
    /// Its sockets are tied to the device, and are of no use once that has gone.
    void stop();

private:
    void start(const IpAddress& address, const std::string& domain);

    asio::io_context& io_;
    platform::Host& host_;
    NameForwarder::FindClient find_client_;
    NameForwarder::Consult consult_;
    std::optional<IpAddress> address_;
    std::optional<NameForwarder> forwarder_;
    bool has_complained_ = false;
};

}  // namespace vpn::app
