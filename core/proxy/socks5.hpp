#pragma once

#include "core/base/address.hpp"
#include "core/proxy/proxy_handshake.hpp"

namespace vpn {

/// SOCKS5 (RFC 1928) with password authentication (RFC 1929).
/// For UDP it asks for a relay, which lasts as long as the TCP connection.
class Socks5 final : public ProxyHandshake {
public:
    Socks5(ProxyTarget target, Transport transport, std::optional<Login> login);

    /// Once established for UDP: where to send datagrams. An unspecified address stands for the proxy's own.
    [[nodiscard]] const Endpoint& relay() const { return relay_; }

private:
    enum class Awaiting : std::uint8_t { method, login_verdict, reply };

    std::size_t handle_reply(Bytes input) override;
    void handle_method(std::uint8_t version, std::uint8_t method);
    std::size_t handle_request_reply(Bytes input);
    void send_request();

    ProxyTarget target_;
    Transport transport_;
    std::optional<Login> login_;
    Awaiting awaiting_ = Awaiting::method;
    Endpoint relay_;
};

/// What goes in front of each datagram that a relay is to pass to `target`.
Buffer socks5_datagram_header(const ProxyTarget& target);
/// The payload of a datagram from a relay; nothing if it is malformed or a fragment.
std::optional<Bytes> socks5_datagram_payload(Bytes datagram);

}  // namespace vpn
