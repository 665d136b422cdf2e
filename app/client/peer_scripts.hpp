#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "app/tunnel/context.hpp"
#include "platform/host/script.hpp"

namespace vpn::app {

/// The scripts that concern the peer rather than the device. They run in the background.
class PeerScripts {
public:
    explicit PeerScripts(TunnelContext& context) : context_{context} {}

    /// Runs `tls-verify` for each certificate, from the CA down. Only the latest call gets its verdict.
    void verify(const crypto::PeerIdentity& identity, const Endpoint& remote,
                std::function<void(bool approved)> verdict);
    /// Runs `ipchange` if the peer is somewhere new.
    void peer_is_at(const Endpoint& endpoint, platform::Environment environment);

private:
    struct Verification {
        std::vector<platform::Script> remaining;  ///< the last runs first
        std::function<void(bool)> verdict;
    };

    void verify_next();

    TunnelContext& context_;
    std::shared_ptr<Verification> verification_;
    std::optional<Endpoint> last_endpoint_;
};

}  // namespace vpn::app
