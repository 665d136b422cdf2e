#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

constexpr std::size_t max_remotes = 4096;
constexpr std::size_t max_locals = 16;
constexpr std::size_t max_proxy_headers = 16;
constexpr int smallest_mtu = 100;
constexpr int largest_mtu = 65000;  // with our headers it must still fit a UDP datagram

std::optional<Protocol> parse_protocol(std::string_view word) {
    const std::string lower = to_lower(word);
    auto [base, side] = cut(lower, '-');
    Protocol protocol;
    if (base.ends_with('4') || base.ends_with('6')) {
        protocol.family = base.ends_with('4') ? Family::v4 : Family::v6;
        base.remove_suffix(1);
    }
    if (base == "udp" && side.empty()) return protocol;
    if (base != "tcp" || (!side.empty() && side != "client" && side != "server")) return std::nullopt;
    protocol.transport = Transport::tcp;
    if (!side.empty()) protocol.side = side == "client" ? Protocol::Side::dials : Protocol::Side::listens;
    return protocol;
}

Protocol protocol_argument(const Directive& line, std::size_t index) {
    if (const auto protocol = parse_protocol(line.text(index))) return *protocol;
    throw line.bad_value(index, "is not a protocol", "use udp, tcp, tcp-client or tcp-server, perhaps with 4 or 6");
}

/// HOST [PORT] [PROTO]
HostLine host_line(const Directive& line, std::string host, std::uint16_t lowest_port) {
    HostLine result{line.where(), std::move(host)};
    const bool skips_port = line.args.size() == 2 && parse_protocol(line.args[1]);
    if (line.has(1) && !skips_port) result.port = line.port(1, lowest_port);
    if (line.has(2) || skips_port) result.protocol = protocol_argument(line, line.args.size() - 1);
    return result;
}

void read_remote(Use use) {
    use.line.require_room(use.draft.remotes.size(), max_remotes, "remotes", "remove some");
    use.draft.remotes.push_back({host_line(use.line, use.line.host(0), 1)});
}

void read_local(Use use) {
    use.line.require_room(use.draft.link.locals.size(), max_locals, "local addresses", "use * for all");
    use.draft.link.locals.push_back(host_line(use.line, use.line.text(0) == "*" ? "" : use.line.host(0), 0));
}

void read_local_port(Use use) {
    use.draft.link.local_port = use.line.port(0, 0);
    use.draft.link.bind = true;
}

void read_bind(Use use) {
    use.draft.link.ipv6_only = use.line.keyword(0, "ipv6only");
    use.draft.link.bind = true;
}

void read_connect_retry(Use use) {
    LinkDraft& link = use.draft.link;
    link.retry_delay = std::max(use.line.seconds(0), Seconds{1});
    link.max_retry_delay = std::max(link.retry_delay, use.line.has(1) ? use.line.seconds(1) : link.max_retry_delay);
}

void read_connect_timeout(Use use) {
    const Seconds timeout = use.line.seconds(0);
    use.draft.link.connect_timeout = timeout > Seconds::zero() ? std::optional{timeout} : std::nullopt;
}

void read_resolve_retry(Use use) {
    const bool infinite = equal_ignoring_case(use.line.text(0), "infinite");
    use.config.dial.resolve_retry = infinite ? std::nullopt : std::optional{use.line.seconds(0)};
}

void read_remap_usr1(Use use) {
    using OnUsr1 = DialConfig::OnUsr1;
    use.config.dial.on_usr1 = use.line.choice<OnUsr1>(0, {{"SIGHUP", OnUsr1::reload}, {"SIGTERM", OnUsr1::stop}});
}

void read_tun_mtu(Use use) {
    use.draft.link.link.tun_mtu = use.line.number(0, smallest_mtu, largest_mtu);
    use.draft.link.link.announced_mtu = use.line.has(1) ? use.line.number(1, smallest_mtu, largest_mtu) : 0;
    use.draft.link.link_mtu = 0;
}

void read_mssfix(Use use) {
    if (!use.line.has(0)) {
        use.draft.link.mssfix.reset();
        return;
    }
    using Of = SizeLimit::Of;
    SizeLimit limit{use.line.text(0) == "0" ? 0 : use.line.number<std::size_t>(0, smallest_mtu, 65535)};
    if (use.line.has(1)) limit.of = use.line.choice<Of>(1, {{"mtu", Of::outer_packet}, {"fixed", Of::inner_packet}});
    use.draft.link.mssfix = limit;
}

void read_fragment(Use use) {
    constexpr std::size_t smallest_fragment = 200;
    SizeLimit limit{use.line.text(0) == "0" ? 0 : use.line.number<std::size_t>(0, smallest_fragment, 65535)};
    if (use.line.keyword(1, "mtu")) limit.of = SizeLimit::Of::outer_packet;
    use.draft.link.link.fragment = limit;
}

void read_mark(Use use) {
    const std::string_view text = use.line.text(0);
    const auto hex = text.starts_with("0x") ? parse_number<std::uint32_t>(text.substr(2), 16) : std::nullopt;
    use.config.socket.mark = hex ? *hex : use.line.number<std::uint32_t>(0);
}

constexpr Option link_table[] = {
    {"remote", "HOST [PORT] [PROTO]", per_link, "Connect to this peer. Several are tried in turn.", read_remote},
    {"connection", "BLOCK", in_main | holds_file,
     "As `<connection>`: one `remote` with settings of its own. Settings above the block are its defaults."},
    {"proto", "PROTO", per_link,
     "`udp` (default), `tcp`, `tcp-client` or `tcp-server`; `udp4`, `tcp6` and so on fix the family.",
     [](Use use) { use.draft.link.protocol = protocol_argument(use.line, 0); }},
    {"proto-force", "udp|tcp", in_main, "Use only the remotes of this protocol.",
     [](Use use) { use.draft.only_transport = protocol_argument(use.line, 0).transport; }},
    {"port", "PORT", per_link, "The local and remote port (default 1194).",
     [](Use use) { use.draft.link.local_port = use.draft.link.remote_port = use.line.port(0); }},
    {"lport", "PORT", per_link, "The local port; 0 is any.", read_local_port},
    {"rport", "PORT", per_link, "The port of each `remote` that names none (default 1194).",
     [](Use use) { use.draft.link.remote_port = use.line.port(0); }},
    {"local", "HOST|* [PORT] [PROTO]", per_link,
     "The local address to bind to. With several, one server listens on them all.", read_local},
    {"bind", "[ipv6only]", per_link,
     "Bind to the local port even as a client. With `ipv6only`, an IPv6 listener takes no IPv4.", read_bind},
    {"nobind", "", per_link, "Connect from any port.", [](Use use) { use.draft.link.bind = false; }},
    {"float", "", per_link | new_clients, "Follow the peer when its address changes.",
     [](Use use) { use.draft.link.link.may_float = true; }},
    {"mark", "NUMBER", in_main, "Mark the tunnel's own packets, for policy routing and firewalls.", read_mark},
    {"bind-dev", "DEVICE", in_main, "Send and receive the tunnel's own packets on this interface or VRF.",
     [](Use use) { use.config.socket.bind_device = interface_name(use.line); }},
    {"remote-random", "", in_main, "Try the remotes in random order.", [](Use use) { use.config.dial.shuffle = true; }},
    {"remote-random-hostname", "", in_main, "Put a random label in front of each remote's name.",
     [](Use use) { use.config.dial.random_hostname = true; }},
    {"resolv-retry", "SECONDS|infinite", in_main, "How long to keep trying a name that does not resolve.",
     read_resolve_retry},
    {"persist-remote-ip", "", in_main, "Reconnect to the address that last worked.",
     [](Use use) { use.config.dial.persist_remote_ip = true; }},
    {"connect-retry", "SECONDS [MOST]", per_link,
     "The pause between attempts, and the most that it grows to (default 1 and 3).", read_connect_retry},
    {"connect-retry-max", "COUNT|unlimited", per_link,
     "Give up after this many attempts on each remote. As in OpenVPN, one in a `<connection>` block counts for all.",
     [](Use use) {
         use.config.dial.max_attempts = use.line.text(0) == "unlimited" ? 0 : use.line.number(0, 0, 100000);
     }},
    {"connect-timeout", "SECONDS", per_link, "How long to wait for a remote's first answer.", read_connect_timeout},
    {"server-poll-timeout", "SECONDS", per_link,
     "How long to wait for a remote's first answer. Another name for `connect-timeout`.", read_connect_timeout},
    {"tls-exit", "", in_main, "Exit when a handshake fails.",
     [](Use use) { use.config.dial.exit_on_tls_failure = true; }},
    {"remap-usr1", "SIGHUP|SIGTERM", in_main | live,
     "In place of reconnecting, as on SIGUSR1 or a timeout, act as on this signal.", read_remap_usr1},
    {"tun-mtu", "BYTES [ANNOUNCED]", per_link | in_push | is_vital,
     "The device's MTU (default 1500, or 1416 on a tun server of a forward-secret `secret`), and the one for the peer "
     "to compare with its own.",
     read_tun_mtu},
    {"link-mtu", "BYTES", per_link, "Choose the device's MTU so that no tunnel packet is larger than this.",
     [](Use use) { use.draft.link.link_mtu = use.line.number(0, 2 * smallest_mtu, largest_mtu); }},
    {"tun-mtu-extra", "BYTES", per_link, "How much larger than its MTU the device's packets may be (32 for tap).",
     [](Use use) { use.draft.link.tun_mtu_extra = use.line.number(0, 0, 256); }},
    {"mssfix", "[BYTES [mtu|fixed]]", per_link | in_push | new_clients,
     "Make TCP inside the tunnel fit tunnel packets of this size; 0 is off. The default is `1492 mtu`, or follows "
     "`fragment` or a `tun-mtu` other than 1500.",
     read_mssfix},
    {"passtos", "", in_main | new_clients, "Give each tunnel packet the DSCP of the packet inside. UDP only.",
     [](Use use) { use.config.data.pass_tos = true; }},
    {"fragment", "BYTES [mtu]", per_link | new_clients,
     "Split tunnel packets that are larger than this. UDP only, and both ends need it.", read_fragment},
};

void start_proxy(Use use, ProxyConfig::Kind kind, std::uint16_t port) {
    ProxyConfig& proxy = use.draft.link.proxy;
    proxy.host = use.line.host(0);
    proxy.port = port;
    proxy.kind = kind;
    proxy.auth = ProxyConfig::Auth::none;
}

/// "stdin" in place of the file means that the login is asked for.
void use_proxy_login(Use use, std::size_t index) {
    use.draft.link.proxy.auth = ProxyConfig::Auth::basic;
    if (use.line.text(index) != "stdin") assign_file(use.draft.link.proxy_login, use.line, index);
}

void read_http_proxy(Use use) {
    using Auth = ProxyConfig::Auth;
    start_proxy(use, ProxyConfig::Kind::http, use.line.port(1));
    if (!use.line.has(2)) return;
    Auth& auth = use.draft.link.proxy.auth;
    if (use.line.text(2) == "auto" || use.line.text(2) == "auto-nct") {
        auth = use.line.text(2) == "auto" ? Auth::on_demand : Auth::on_demand_no_cleartext;
        if (use.line.has(3)) use.draft.note(use.line.name, "the method after auto is ignored; only Basic is supported");
        return;
    }
    use_proxy_login(use, 2);
    if (use.line.has(3) && to_lower(use.line.text(3)).starts_with("ntlm")) {
        throw use.line.error("NTLM is not supported", "connect through a local relay such as cntlm");
    }
    if (use.line.has(3)) auth = use.line.choice<Auth>(3, {{"basic", Auth::basic}, {"none", Auth::none}});
}

void read_socks_proxy(Use use) {
    constexpr std::uint16_t socks_port = 1080;
    start_proxy(use, ProxyConfig::Kind::socks5, use.line.has(1) ? use.line.port(1) : socks_port);
    if (use.line.has(2)) use_proxy_login(use, 2);
}

void read_http_proxy_option(Use use) {
    const Directive& line = use.line;
    ProxyConfig& proxy = use.draft.link.proxy;
    const std::size_t kind = line.one_of(0, {"VERSION", "AGENT", "CUSTOM-HEADER", "EXT1", "EXT2"});
    if (kind == 0) {
        proxy.http_version = line.one_of(1, {"1.0", "1.1"}) == 0 ? "1.0" : "1.1";
        return;
    }
    std::pair<std::string, std::string> header{"User-Agent", line.text(1)};
    if (kind > 1 && line.has(2)) {
        header = {line.text(1), line.text(2)};
    } else if (kind > 1) {
        const auto [name, value] = cut(line.text(1), ':');
        header = {std::string{name}, std::string{trim(value)}};
    }
    if (header.first.empty() || !is_made_of(header.first, "-_.")) {
        throw line.error("that is not a header's name", "write CUSTOM-HEADER NAME VALUE");
    }
    line.require_room(proxy.headers.size(), max_proxy_headers, "headers", "remove some");
    proxy.headers.push_back(std::move(header));
}

constexpr Option proxy_table[] = {
    {"http-proxy", "HOST PORT [FILE|stdin|auto|auto-nct [basic|none]]", per_link,
     "Connect through an HTTP proxy. `auto` logs in when the proxy asks; `auto-nct` never does so in clear text.",
     read_http_proxy},
    {"http-proxy-user-pass", "FILE", per_link | holds_file, "The HTTP proxy's user name and password, a line each.",
     [](Use use) { assign_file(use.draft.link.proxy_login, use.line); }},
    {"http-proxy-option", "VERSION|AGENT|CUSTOM-HEADER VALUE [VALUE]", per_link,
     "The HTTP version, user agent or a further header of the request to an `http-proxy`.", read_http_proxy_option},
    {"socks-proxy", "HOST [PORT [FILE|stdin]]", per_link, "Connect through a SOCKS5 proxy.", read_socks_proxy},
};

}  // namespace

const Subject link_options{"Reaching the peer", link_table};
const Subject proxy_options{"Proxies", proxy_table};

}  // namespace vpn::options
