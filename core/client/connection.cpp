#include "core/client/connection.hpp"

#include "core/client/static_connection.hpp"
#include "core/client/tls_connection.hpp"

namespace vpn {

std::unique_ptr<Connection> Connection::make(const Parts& parts, Instant now) {
    if (parts.config.mode == Mode::static_key) return std::make_unique<StaticConnection>(parts, now);
    return std::make_unique<TlsConnection>(parts);
}

}  // namespace vpn
