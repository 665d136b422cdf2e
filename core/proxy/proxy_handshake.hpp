#pragma once

#include <optional>
#include <string>

#include "core/base/bytes.hpp"
#include "core/config/model/login.hpp"
#include "crypto/secret.hpp"

namespace vpn {

/// Where the proxy is to connect. It resolves a name itself.
struct ProxyTarget {
    std::string host;
    std::uint16_t port = 0;
};

/// What is said on a fresh TCP connection to a proxy before it carries the tunnel.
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

}  // namespace vpn
