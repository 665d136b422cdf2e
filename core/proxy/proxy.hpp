#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/bytes.hpp"
#include "core/config/model/login.hpp"
#include "crypto/secret.hpp"

namespace vpn {

/// Where the proxy is to connect. It resolves a name itself.
struct ProxyTarget {
    std::string host;
    std::uint16_t port = 0;
};

/// What is said on a fresh TCP connection to a proxy before it carries the tunnel. Its owner sends take_output() and
/// passes on what it receives, until the state is no longer `waiting`; leftover() is then the start of the tunnel.
class ProxyHandshake {
public:
    enum class State : std::uint8_t {
        waiting,
        established,
        login_needed,    ///< the proxy wants a login and was offered none
        login_rejected,  ///< it turned ours down
        failed,
    };

    virtual ~ProxyHandshake() = default;

    /// Takes bytes from the proxy, cut anywhere. Ignored once the state is no longer `waiting`.
    void receive(Bytes bytes);
    /// What is to be written to the proxy now. There is something at the start, and may be after each receive().
    crypto::SecretBuffer take_output() { return std::exchange(output_, {}); }
    /// Once established: what came after the proxy's last reply, which belongs to the tunnel.
    [[nodiscard]] Bytes leftover() const { return input_; }

    [[nodiscard]] State state() const { return state_; }
    /// Why it ended in a state other than `established`.
    [[nodiscard]] const std::string& problem() const { return problem_; }

protected:
    /// Acts on the reply at the front of `input` and returns its length, or 0 if it is not whole yet.
    virtual std::size_t handle_reply(Bytes input) = 0;

    Writer<crypto::SecretBuffer> output() { return Writer{output_}; }
    void finish(State state, std::string problem = {});

private:
    State state_ = State::waiting;
    std::string problem_;
    Buffer input_;
    crypto::SecretBuffer output_;
};

struct HttpConnectOptions {
    std::string version = "1.0";
    std::vector<std::string> headers;  ///< whole lines without their ends; a `Host` line replaces ours
};

/// HTTP's CONNECT, with Basic authentication.
class HttpConnect final : public ProxyHandshake {
public:
    HttpConnect(const ProxyTarget& target, const HttpConnectOptions& options, const std::optional<Login>& login);

private:
    std::size_t handle_reply(Bytes input) override;
    void handle_challenge(std::string_view head);

    bool sent_login_;
};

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
