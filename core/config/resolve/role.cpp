#include "core/base/format.hpp"
#include "core/config/resolve/resolve.hpp"
#include "core/config/table/table.hpp"
#include "crypto/stages/stage.hpp"

namespace vpn::options {
namespace {

enum class TlsSide : std::uint8_t { client, server };

std::string_view multi_client_directive(const Draft& draft) {
    const std::string_view name = draft.first_given({"server", "server-ipv6", "server-bridge"});
    return name.empty() && draft.server.multi_client ? "mode" : name;
}

std::optional<TlsSide> explicit_side(const Draft& draft) {
    const std::string_view client = draft.first_given({"client", "tls-client", "pull"});
    const std::string_view server = draft.given("tls-server") ? "tls-server" : multi_client_directive(draft);
    if (!client.empty() && !server.empty()) {
        throw draft.error(client, fmt::format("this makes a client, but `{}` makes a server", server),
                          "remove one of them");
    }
    if (client.empty() && server.empty()) return std::nullopt;
    return client.empty() ? TlsSide::server : TlsSide::client;
}

Mode mode_of(const Draft& draft) {
    if (!draft.config.data.secret) return Mode::tls;
    const std::string& name = draft.cipher.empty() ? draft.fallback_cipher : draft.cipher;
    const auto cipher = name.empty() ? std::nullopt : crypto::Cipher::find(name);
    if (!cipher || cipher->is_aead()) return Mode::psk;
    if (cipher->suits_static_key()) return Mode::static_key;
    throw draft.error(draft.cipher.empty() ? "data-ciphers-fallback" : "cipher",
                      fmt::format("{} cannot be used with `secret`", name), "remove the line, or choose a CBC cipher");
}

Protocol::Side tcp_side(const Draft& draft) {
    if (draft.remotes.empty()) return draft.link.protocol.side;
    const RemoteDraft& first = draft.remotes.front();
    return first.line.protocol.value_or(first.block ? first.block->protocol : draft.link.protocol).side;
}

/// Two ends that were written for OpenVPN's static key name no roles, yet must come to opposite ones.
TlsSide infer_psk_side(const Draft& draft) {
    if (const Protocol::Side side = tcp_side(draft); side != Protocol::Side::by_role) {
        return side == Protocol::Side::dials ? TlsSide::client : TlsSide::server;
    }
    if (const KeyDirection direction = draft.link.key_direction.value_or(KeyDirection::none);
        direction != KeyDirection::none) {
        return direction == KeyDirection::normal ? TlsSide::server : TlsSide::client;
    }
    if (draft.remotes.empty()) return TlsSide::server;

    const DeviceConfig& device = draft.config.device;
    if (!device.ipv4 && !device.ipv6) return TlsSide::client;
    for (const std::optional<InterfaceAddress>& address : {device.ipv4, device.ipv6}) {
        if (address && address->peer)
            return address->local.address < *address->peer ? TlsSide::server : TlsSide::client;
    }
    throw draft.error("secret", "nothing tells which end answers the handshake",
                      "add --tls-client here, and --tls-server or no --remote at the other end");
}

Role role_at(TlsSide side, const Draft& draft) {
    if (side == TlsSide::server) return multi_client_directive(draft).empty() ? Role::p2p_server : Role::server;
    return draft.first_given({"client", "pull"}).empty() ? Role::p2p_client : Role::client;
}

Role psk_role(const Draft& draft) {
    const std::optional<TlsSide> stated = explicit_side(draft);
    const TlsSide side = stated ? *stated : infer_psk_side(draft);
    if (draft.config.device.ipv4 || draft.config.device.ipv6) return role_at(side, draft);
    return side == TlsSide::server ? Role::server : Role::client;
}

Role certificate_role(const Draft& draft) {
    if (const std::optional<TlsSide> side = explicit_side(draft)) return role_at(*side, draft);
    draft.refuse({"ca", "cert", "pkcs12", "peer-fingerprint"}, "nothing tells which end this is",
                 "add client, server, tls-client or tls-server");
    throw draft.lack("there is no key to protect the tunnel",
                     "add --secret FILE, and make one with: vpn --genkey secret FILE");
}

void check_needs(const Draft& draft, const std::string& name, Traits traits) {
    const Config& config = draft.config;
    if ((traits & needs_certificates) != 0 && config.mode != Mode::tls) {
        throw draft.error(name, "this belongs with certificates, not with `secret`", "remove one of the two");
    }
    const bool handshake =
        (traits & (needs_handshake | needs_server)) != 0 || (name == "mode" && draft.server.multi_client);
    if (handshake && config.mode == Mode::static_key) {
        throw draft.error(
            name, "OpenVPN's static-key mode, which `secret` with a CBC cipher or none selects, does not have this",
            "remove this, or remove `cipher` at both ends");
    }
    if ((traits & needs_server) != 0 && config.role != Role::server) {
        throw draft.error(name, "this is for a server of many clients", "remove it, or add `server`");
    }
}

/// Settings that are harmless where they have nothing to act on.
void note_idle_settings(Draft& draft) {
    const Config& config = draft.config;
    if (config.mode == Mode::static_key) {
        draft.ignore({"reneg-sec", "reneg-bytes", "reneg-pkts", "tls-timeout", "hand-window", "tran-window",
                      "data-ciphers", "ncp-ciphers", "auth-token", "auth-token-user"},
                     "static-key mode has no handshake");
    }
    if (config.role != Role::server) draft.ignore({"push"}, "only a server of many clients pushes");
    if (config.role == Role::server)
        draft.ignore({"single-session"}, "as in OpenVPN, it needs one peer; see max-clients");
    if (config.role != Role::client) draft.ignore({"pull-filter", "route-nopull"}, "this end pulls nothing");
    if (config.is_tls_server()) {
        draft.ignore({"auth-user-pass", "static-challenge"}, "only a client logs in");
        draft.ignore({"ipchange", "up-delay", "up-restart", "tls-exit"}, "it is for the end that starts the handshake");
    }
}

}  // namespace

void resolve_mode_and_role(Draft& draft) {
    Config& config = draft.config;
    config.mode = mode_of(draft);
    switch (config.mode) {
        case Mode::static_key: config.role = Role::static_peer; break;
        case Mode::psk: config.role = psk_role(draft); break;
        case Mode::tls: config.role = certificate_role(draft); break;
    }
    for (const auto& [name, where] : draft.seen) {
        if (const Option* option = find_option(name)) check_needs(draft, name, option->traits);
    }
    note_idle_settings(draft);
}

}  // namespace vpn::options
