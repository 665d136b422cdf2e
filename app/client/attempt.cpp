#include "app/client/attempt.hpp"

#include "core/base/format.hpp"
#include "core/config/config.hpp"

namespace vpn::app {
namespace {

/// A peer answers nobody who lacks its key, so that looks just like a firewall.
std::string_view key_advice(const Config& config, std::size_t entry) {
    const Mode mode = config.mode;
    const WrappingConfig& wrapping = config.tls.wrappings.at(config.connections.at(entry).link.wrapping);
    if (mode == Mode::psk) return "that both ends have the same key (a different key gets no answer)";
    if (mode == Mode::static_key)
        return "that both ends have the same key, --cipher, --auth, --comp-lzo and --fragment";
    if (wrapping.tls_auth) return "that both ends have the same tls-auth key and --auth, and opposite key directions";
    if (wrapping.tls_crypt || wrapping.tls_crypt_v2) return "that the tls-crypt key is the one that the server expects";
    return "whether the server wants a tls-auth or tls-crypt key";
}

}  // namespace

std::string Attempt::explain_silence(const Config& config) const {
    if (reply == Reply::port_closed) {
        return fmt::format(
            "cannot reach {}: the UDP port is closed; check the port and --proto, and that the server is running",
            target);
    }
    return fmt::format("no answer from {}; check the address and port, any firewall on the way, and {}", target,
                       key_advice(config, entry));
}

std::string Attempt::explain_hang_up(const Config& config) const {
    return fmt::format("{} closed the connection without an answer; check the port, and {}", target,
                       key_advice(config, entry));
}

}  // namespace vpn::app
