#include "core/base/format.hpp"
#include "core/config/resolve/resolve.hpp"

namespace vpn::options {
namespace {

constexpr int tap_header_room = 32;
/// Nothing else would tell an idle UDP client that its server has gone.
constexpr Seconds assumed_ping_timeout = 120s;

template <typename Links>
std::size_t count_udp(const Links& links) {
    return static_cast<std::size_t>(std::ranges::count(links, Transport::udp, &Links::value_type::transport));
}

Protocol first_protocol(const Draft& draft) {
    return draft.remotes.empty() ? draft.link.protocol
                                 : draft.remotes.front().line.protocol.value_or(draft.link.protocol);
}

bool has_key(const WrappingConfig& wrapping) {
    return wrapping.tls_auth || wrapping.tls_crypt || wrapping.tls_crypt_v2;
}

int mtu_within(const Draft& draft, const LinkDraft& from, int extra) {
    const DataConfig& data = draft.config.data;
    PeerOptions options{.format = draft.config.mode == Mode::static_key ? WireFormat::static_key : WireFormat::tls,
                        .cipher = data.cipher.empty() ? data.ciphers.front() : data.cipher,
                        .digest = data.digest,
                        .framing = data.framing,
                        .fragment = from.link.fragment};
    if (options.format == WireFormat::tls) options.peer_id = 0;
    constexpr int smallest_mtu = 68;
    const int mtu = static_cast<int>(largest_inner_packet(options, static_cast<std::size_t>(from.link_mtu))) - extra;
    if (mtu < smallest_mtu) throw draft.error("link-mtu", "that leaves no room for a packet", "raise it");
    return mtu;
}

LinkConfig link_from(const Draft& draft, const LinkDraft& from, Transport transport) {
    const Config& config = draft.config;
    LinkConfig link = from.link;
    link.tun_mtu_extra = from.tun_mtu_extra.value_or(config.device.type == DeviceType::tap ? tap_header_room : 0);
    if (from.link_mtu > 0) link.tun_mtu = mtu_within(draft, from, link.tun_mtu_extra);
    if (transport == Transport::tcp) link.fragment = {};
    link.mssfix = from.mssfix.value_or(default_mssfix(link));
    const bool notifies_by_default = config.mode == Mode::psk || config.role == Role::server;
    const bool can_notify = transport == Transport::udp || config.role == Role::server;
    link.exit_notify = can_notify ? from.exit_notify.value_or(notifies_by_default ? 1 : 0) : 0;
    return link;
}

/// A block's own key, or the outer key under another direction, gets an entry of its own.
std::size_t wrapping_index(Draft& draft, const LinkDraft& block) {
    std::vector<WrappingConfig>& wrappings = draft.config.tls.wrappings;
    const KeyDirection direction = block.key_direction.value_or(wrappings.front().direction);
    if (!has_key(block.wrapping) && direction == wrappings.front().direction) return 0;
    constexpr std::size_t most_keys = 64;
    if (wrappings.size() > most_keys) {
        throw draft.error("connection", fmt::format("more than {} blocks have a key of their own", most_keys),
                          "put the key that they share outside the blocks");
    }
    WrappingConfig wrapping = has_key(block.wrapping) ? block.wrapping : wrappings.front();
    wrapping.direction = direction;
    wrappings.push_back(std::move(wrapping));
    return wrappings.size() - 1;
}

std::optional<LocalBinding> binding_for(const Draft& draft, const LinkDraft& from, Transport transport) {
    if (from.locals.size() > 1)
        throw ConfigError{from.locals.back().where, "only a server can have several", "keep one"};
    // A stock point-to-point peer that also has a `remote` expects us on the agreed port.
    const bool is_symmetric = draft.config.role != Role::client && draft.config.mode != Mode::psk &&
                              transport == Transport::udp && from.proxy.host.empty();
    if (from.locals.empty()) {
        return from.bind.value_or(is_symmetric) ? std::optional{LocalBinding{"", from.local_port}} : std::nullopt;
    }
    const HostLine& local = from.locals.front();
    return LocalBinding{local.host, local.port.value_or(from.bind.value_or(true) ? from.local_port : 0)};
}

ProxyConfig proxy_for(Draft& draft, InputReader& reader, const LinkDraft& from, Transport transport) {
    ProxyConfig proxy = from.proxy;
    if (proxy.kind == ProxyConfig::Kind::http && transport != Transport::tcp) {
        throw draft.error("http-proxy", "an HTTP proxy carries only TCP", "add proto tcp, if the server offers it");
    }
    // The login often stands below the blocks that use it.
    const auto& login =
        from.proxy_login || proxy.kind != ProxyConfig::Kind::http ? from.proxy_login : draft.link.proxy_login;
    if (login) proxy.login = reader.load_login(*login);
    if (login && proxy.auth == ProxyConfig::Auth::none && draft.given("http-proxy-user-pass"))
        proxy.auth = ProxyConfig::Auth::basic;
    return proxy;
}

void add_connection(Draft& draft, InputReader& reader, const RemoteDraft& remote) {
    const LinkDraft& from = remote.block ? *remote.block : draft.link;
    const Protocol protocol = remote.line.protocol.value_or(from.protocol);
    if (draft.only_transport && protocol.transport != draft.only_transport) return;
    if (protocol.side == Protocol::Side::listens) {
        throw ConfigError{remote.line.where, "tcp-server listens, but this end connects", "use tcp-client"};
    }
    ConnectionConfig connection{
        .host = remote.line.host,
        .port = remote.line.port.value_or(from.remote_port),
        .transport = protocol.transport,
        .family = protocol.family,
        .bind = binding_for(draft, from, protocol.transport),
        .retry_delay = from.retry_delay,
        .max_retry_delay = from.max_retry_delay,
        .connect_timeout = from.connect_timeout,
        .link = link_from(draft, from, protocol.transport),
    };
    if (!from.proxy.host.empty()) connection.proxy = proxy_for(draft, reader, from, protocol.transport);
    if (remote.block) connection.link.wrapping = wrapping_index(draft, from);
    draft.config.connections.push_back(std::move(connection));
}

void resolve_connections(Draft& draft, InputReader& reader) {
    Config& config = draft.config;
    for (const RemoteDraft& remote : draft.remotes) add_connection(draft, reader, remote);
    if (config.connections.empty()) throw draft.error("proto-force", "no remote has this protocol", "remove it");
    const bool any_udp = count_udp(config.connections) > 0;
    const bool only_udp = count_udp(config.connections) == config.connections.size();
    if (!any_udp && draft.link.link.fragment.bytes > 0)
        throw draft.error("fragment", "this works only over UDP", "remove it");
    config.link = config.connections.front().link;
    if (config.role == Role::client && only_udp && !draft.given("keepalive") && !draft.given("ping-restart") &&
        config.liveness.ping_timeout == 0s) {
        config.liveness.ping_timeout = assumed_ping_timeout;
    }
}

void add_listener(Draft& draft, const HostLine& local, const Protocol& usual) {
    const Protocol protocol = local.protocol.value_or(usual);
    if (protocol.side == Protocol::Side::dials) {
        throw ConfigError{local.protocol ? local.where : draft.where("proto"),
                          "tcp-client connects, but this end listens",
                          draft.config.role == Role::server ? "use tcp-server" : "add --remote HOST"};
    }
    if (protocol.transport == Transport::tcp && draft.link.link.fragment.bytes > 0) {
        throw draft.error("fragment", "this works only over UDP", "remove it");
    }
    ListenerConfig listener{local.host, local.port.value_or(draft.link.local_port), protocol.transport, protocol.family,
                            draft.link.ipv6_only};
    for (const RemoteDraft& remote : draft.remotes) {
        if (protocol.transport == Transport::tcp) listener.callers.push_back(remote.line.host);
    }
    for (const ListenerConfig& other : draft.config.listeners) {
        if (std::tie(other.host, other.port, other.transport, other.family) ==
            std::tie(listener.host, listener.port, listener.transport, listener.family)) {
            throw ConfigError{local.where, "this address, port and protocol are given twice", "remove one"};
        }
    }
    draft.config.listeners.push_back(listener);
}

void check_listening(Draft& draft) {
    draft.refuse({"connection"}, "this end listens, so it has no connections to try", "remove the blocks");
    draft.refuse({"http-proxy", "socks-proxy"}, "an end that listens cannot use a proxy", "remove it");
    draft.refuse({"kill-switch"}, "this is for the end that connects", "remove it");
    if (draft.link.bind == false) {
        throw draft.error("nobind", "this end listens, so it needs a port",
                          draft.config.is_tls_server() && !draft.remotes.empty()
                              ? "remove it, or add --tls-client to make this end connect"
                              : "remove it, or add --remote HOST");
    }
    if (draft.config.role == Role::server && draft.config.mode == Mode::tls)
        draft.refuse({"remote"}, "a server waits for its clients", "remove it");
}

void resolve_port_share(Draft& draft, PortShareConfig& share) {
    Config& config = draft.config;
    if (count_udp(config.listeners) == config.listeners.size())
        throw draft.error("port-share", "only a TCP port can be shared", "add proto tcp-server");
    const bool is_local = share.host == "localhost" || share.host == "127.0.0.1";
    for (const ListenerConfig& listener : config.listeners) {
        const bool has_host = listener.host == share.host || (listener.host.empty() && is_local && !listener.ipv6_only);
        if (listener.transport == Transport::tcp && listener.port == share.port && has_host)
            throw draft.error("port-share", "that is this server's own port", "move the other server to another");
    }
    share.caller_folder = draft.within_chroot(share.caller_folder);
    if (!share.caller_folder.empty()) config.folders.emplace(draft.where("port-share"), share.caller_folder);
}

void resolve_listeners(Draft& draft) {
    check_listening(draft);
    const Protocol usual = first_protocol(draft);
    if (draft.link.locals.empty()) add_listener(draft, {}, usual);
    for (const HostLine& local : draft.link.locals) add_listener(draft, local, usual);

    Config& config = draft.config;
    const bool any_udp = count_udp(config.listeners) > 0;
    config.link = link_from(draft, draft.link, any_udp ? Transport::udp : Transport::tcp);
    if (config.server.port_share) resolve_port_share(draft, *config.server.port_share);
    if (draft.remotes.empty()) return;
    draft.note(
        "remote",
        !any_udp ? "this end waits for its peer, and takes connections from this host alone"
        : config.mode == Mode::psk
            ? "not used: this end answers the handshake, so it waits for its peer; to make it connect, add --tls-client"
            : "not used: this end waits for its peer, from any address");
}

/// As in OpenVPN, a point-to-point TLS server that has a `remote` calls on it, so it may be the one behind a NAT.
bool tls_server_dials(const Draft& draft) {
    if (draft.config.role != Role::p2p_server || draft.config.mode != Mode::tls || draft.remotes.empty()) return false;
    const Protocol protocol = first_protocol(draft);
    return protocol.transport == Transport::udp || protocol.side == Protocol::Side::dials;
}

bool should_listen(const Draft& draft) {
    const Config& config = draft.config;
    if (config.is_tls_server()) return !tls_server_dials(draft);
    const bool tcp_server = draft.link.protocol.side == Protocol::Side::listens;
    if (config.role == Role::static_peer) return tcp_server || draft.remotes.empty();
    if (tcp_server && config.role == Role::p2p_client) return true;
    if (!draft.remotes.empty()) return false;
    if (config.role == Role::p2p_client && config.mode == Mode::tls) return true;  // until the TLS server calls
    const std::string_view cause = draft.first_given({"client", "tls-client", "pull", "secret"});
    throw draft.error(cause, "this end starts the handshake, but has no peer to connect to",
                      cause == "secret" ? "add --remote HOST, or --tls-server to make it listen" : "add --remote HOST");
}

}  // namespace

SizeLimit default_mssfix(const LinkConfig& link) {
    constexpr std::size_t pppoe_mtu = 1492;
    if (link.fragment.bytes > 0) return {link.fragment.bytes, SizeLimit::Of::outer_packet};
    if (link.tun_mtu == default_tun_mtu) return {pppoe_mtu, SizeLimit::Of::outer_packet};
    return {static_cast<std::size_t>(link.tun_mtu), SizeLimit::Of::inner_packet};
}

void resolve_links(Draft& draft, InputReader& reader) {
    Config& config = draft.config;
    config.data.secret_direction = draft.link.key_direction.value_or(KeyDirection::none);
    config.tls.wrappings.front() = draft.link.wrapping;
    config.tls.wrappings.front().direction = config.data.secret_direction;
    if (should_listen(draft)) {
        resolve_listeners(draft);
    } else {
        resolve_connections(draft, reader);
    }
    if (count_udp(config.connections) + count_udp(config.listeners) == 0)
        draft.ignore({"passtos"}, "a TCP connection carries packets of every class in one stream");
    if (draft.given("link-mtu")) {
        if (config.data.line.repair == Wish::on)
            throw draft.error("loss-repair", "repairs would be larger than link-mtu allows", "use tun-mtu instead");
        config.data.line.repair = Wish::off;
    }
    if (!draft.given("http-proxy"))
        draft.ignore({"http-proxy-user-pass", "http-proxy-option"}, "there is no http-proxy");
}

}  // namespace vpn::options
