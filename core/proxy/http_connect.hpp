#pragma once

#include <string>
#include <vector>

#include "core/proxy/proxy_handshake.hpp"

namespace vpn {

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

}  // namespace vpn
