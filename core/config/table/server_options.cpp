#include "core/base/format.hpp"
#include "core/config/push.hpp"
#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

// A control message holds 1024 bytes, with "PUSH_REPLY," and a continuation mark.
constexpr std::size_t max_push_size = 980;
constexpr std::size_t max_pushes = 8192;
constexpr std::size_t max_iroutes = 4096;

void read_server(Use use) {
    constexpr int shortest_prefix = 8;
    constexpr int longest_prefix = 30;
    Directive line = use.line;
    use.draft.server.with_pool = line.args.back() != "nopool";
    if (!use.draft.server.with_pool) line.args.pop_back();
    if (line.has(2)) throw line.bad_value(2, "is not understood here", "use nopool");
    const Network network = ipv4_network(line, 0);
    if (network.prefix < shortest_prefix || network.prefix > longest_prefix) {
        throw line.error(fmt::format("the network {} is too large or too small", network),
                         "give a netmask from 255.0.0.0 to 255.255.255.252");
    }
    use.draft.server.network = network;
}

Network ipv6_server_network(const Directive& line) {
    constexpr int shortest_prefix = 64;
    constexpr int longest_prefix = 124;
    const Network network = line.ipv6_network(0, shortest_prefix);
    if (network.prefix < shortest_prefix || network.prefix > longest_prefix) {
        throw line.bad_value(0, "is too large or too small", "give a prefix from /64 to /124");
    }
    return network;
}

void read_ipv6_server(Use use) {
    const Network network = ipv6_server_network(use.line);
    refuse_host_bits(use.line, 0, network);
    use.draft.server.ipv6_network = network;
}

void read_ipv6_pool(Use use) {
    const Network network = ipv6_server_network(use.line);
    use.config.server.ipv6_pool =
        ipv6_pool_from(network == network.base() ? network.address.plus(1) : network.address, network.prefix);
}

PoolConfig ipv4_pool(const Directive& line, std::size_t index, int prefix) {
    const PoolConfig pool{line.address(index, Family::v4), line.address(index + 1, Family::v4), prefix};
    if (pool.last < pool.first) throw line.bad_value(index, "comes after the pool's last address", "swap the two");
    if (!Network{pool.first, prefix}.contains(pool.last)) {
        throw line.error("the pool does not lie within one network", "check the netmask");
    }
    return pool;
}

void read_server_bridge(Use use) {
    ServerDraft& server = use.draft.server;
    server.bridge_gateway = use.line.has(0) ? "" : "dhcp";
    if (!use.line.has(0) || (use.line.args.size() == 1 && use.line.text(0) == "nogw")) return;

    const Network lan{use.line.address(0, Family::v4), use.line.netmask(1)};
    const PoolConfig pool = ipv4_pool(use.line, 2, lan.prefix);
    if (!lan.contains(pool.first)) {
        throw use.line.bad_value(2, fmt::format("is outside the gateway's network, {}", lan.base()),
                                 "move the pool into it");
    }
    server.bridge_gateway = lan.address.to_string();
    use.config.server.ipv4_pool = pool;
}

void read_pool_file(Use use) {
    use.config.server.pool_file = use.line.text(0);
    if (use.line.has(1)) use.config.server.pool_file_interval = use.line.seconds(1);
}

void read_push(Use use) {
    std::string option{trim(join(use.line.args, " "))};
    if (option.find_first_of(",\t") != std::string::npos) {
        throw use.line.error("a pushed option cannot hold a comma or a tab", "use one push line for each option");
    }
    auto& pushes = use.draft.place == Place::client_file ? use.draft.client.pushes : use.config.server.pushes;
    if (option.size() > max_push_size || pushes.size() >= max_pushes) {
        throw use.line.error(fmt::format("the limit is {} options of {} bytes each", max_pushes, max_push_size),
                             "push less");
    }
    if (!option.empty()) pushes.push_back(std::move(option));
}

RateLimitConfig rate_limit(const Directive& line) {
    return {line.number(0, 1), line.seconds(1, 1)};
}

void read_token_settings(Use use) {
    Directive line = use.line;
    TokenConfig tokens;
    tokens.external_auth = line.has(0) && line.args.back() == "external-auth";
    if (tokens.external_auth) line.args.pop_back();
    if (line.has(2)) throw line.bad_value(2, "is not understood here", "use external-auth");
    if (line.has(0)) tokens.lifetime = line.seconds(0);
    if (line.has(1)) tokens.renewal = line.seconds(1);
    use.config.server.tokens = std::move(tokens);
}

constexpr Traits is_server_setting = in_main | needs_server;

constexpr Option server_table[] = {
    {"server", "NETWORK [NETMASK] [nopool]", in_main | needs_handshake,
     "Serve many clients: take the network's first address and hand out the rest. `NETWORK/BITS` works too.",
     read_server},
    {"server-ipv6", "NETWORK/BITS", in_main | needs_handshake,
     "Serve many clients IPv6 addresses: take the network's first, and hand out up to 65,536 others. BITS is 64 to "
     "124.",
     read_ipv6_server},
    {"server-bridge", "[GATEWAY|nogw [NETMASK FIRST LAST]]", in_main | needs_handshake,
     "Serve many clients on a bridged tap device, from this pool or by the LAN's DHCP.", read_server_bridge},
    {"ifconfig-pool", "FIRST LAST [NETMASK]", is_server_setting, "The IPv4 addresses that a server hands out.",
     [](Use use) { use.config.server.ipv4_pool = ipv4_pool(use.line, 0, use.line.has(2) ? use.line.netmask(2) : 0); }},
    {"ifconfig-ipv6-pool", "FIRST/BITS", is_server_setting,
     "The IPv6 addresses that a server hands out: up to 65,536, from FIRST on. Needs `ifconfig-ipv6`.", read_ipv6_pool},
    {"ifconfig-pool-persist", "FILE [SECONDS]", is_server_setting,
     "Remember each client's address in this file. With 0 it is only read.", read_pool_file},
    {"push", "OPTION...", in_main | in_client_file | live, "Send this directive to clients.", read_push},
    {"client-config-dir", "FOLDER", is_server_setting | live,
     "Read each client's settings from the file of its name, or `DEFAULT`.",
     [](Use use) { use.config.server.client_config_dir = filled_text(use.line); }},
    {"ccd-exclusive", "", is_server_setting | live,
     "Refuse clients that have no file of their own in `client-config-dir`.",
     [](Use use) { use.config.server.require_client_config = true; }},
    {"client-to-client", "", is_server_setting | live,
     "Pass traffic between clients directly, past the host's firewall.",
     [](Use use) { use.config.server.client_to_client = true; }},
    {"port-share", "HOST PORT [FOLDER]", is_server_setting,
     "Pass TCP connections that are not OpenVPN's to this server, and note in the folder who is behind each.",
     [](Use use) {
         use.config.server.port_share = {use.line.host(0), use.line.port(1), use.line.has(2) ? use.line.text(2) : ""};
     }},
    {"tcp-nodelay", "", in_main | new_clients, "Have clients send TCP segments at once, as `vpn` always does."},
    {"duplicate-cn", "", is_server_setting | new_clients, "Let several clients share a name.",
     [](Use use) { use.config.server.duplicate_cn = true; }},
    {"max-clients", "COUNT", is_server_setting | live, "The most clients at once (default 16384).",
     [](Use use) { use.config.server.max_clients = use.line.number<std::size_t>(0, 1, no_peer_id - 1); }},
    {"max-routes-per-client", "COUNT", is_server_setting | live,
     "The most addresses learnt from one client (default 256).",
     [](Use use) { use.config.server.max_routes_per_client = use.line.number<std::size_t>(0, 1, 1000000); }},
    {"connect-freq", "COUNT SECONDS", is_server_setting | live,
     "The most new sessions that a server starts in this time.",
     [](Use use) { use.config.server.connect_limit = rate_limit(use.line); }},
    {"connect-freq-initial", "COUNT SECONDS", is_server_setting | live,
     "The most replies to first packets in this time.",
     [](Use use) { use.config.server.first_reply_limit = rate_limit(use.line); }},
    {"username-as-common-name", "", is_server_setting | live, "Know clients by their user name.",
     [](Use use) { use.config.server.username_as_common_name = true; }},
    {"auth-user-pass-optional", "", is_server_setting | live,
     "Run the check of passwords for clients that send none too, instead of refusing them.",
     [](Use use) { use.config.server.password_optional = true; }},
    {"auth-gen-token", "[LIFETIME [RENEWAL]] [external-auth]", is_server_setting | live,
     "Give clients a token to use in place of their password.", read_token_settings},
    {"auth-gen-token-secret", "FILE", is_server_setting | holds_file | live,
     "Sign the tokens of `auth-gen-token` with this key, so that they outlast a restart and work on other servers.",
     [](Use use) { assign_file(use.draft.server.token_secret, use.line); }},
};

void read_fixed_address(Use use) {
    ClientSettings& client = use.draft.client;
    client.ipv4 = ipv4_interface(use.line);
    client.ipv4_alias = use.line.has(2) ? std::optional{use.line.address(2, Family::v4)} : std::nullopt;
}

void add_iroute(Use use, const Network& network) {
    use.line.require_room(use.draft.client.iroutes.size(), max_iroutes, "networks", "use larger ones");
    use.draft.client.iroutes.push_back(network);
}

void read_ipv6_iroute(Use use) {
    const Network network = use.line.ipv6_network(0, 128);
    refuse_host_bits(use.line, 0, network);
    add_iroute(use, network);
}

void read_push_remove(Use use) {
    ClientSettings& client = use.draft.client;
    const std::string& prefix = use.line.text(0);
    if (prefix == "ifconfig") {
        client.push_ipv4 = false;  // by exact name, so that ifconfig-ipv6 stays
        std::erase_if(client.pushes, [&](const std::string& option) { return pushed_option_name(option) == prefix; });
        return;
    }
    client.push_ipv6 = client.push_ipv6 && prefix != "ifconfig-ipv6";
    std::erase_if(client.pushes, [&](const std::string& option) { return option.starts_with(prefix); });
}

void read_user_override(Use use) {
    const std::string& user = use.line.text(0);
    if (user.empty() || user.size() > max_user_size || without_control_characters(user) != user) {
        throw use.line.error("this is no user name", fmt::format("use 1 to {} bytes of text", max_user_size));
    }
    use.draft.client.user = user;
}

void read_totp(Use use) {
    use.draft.client.totp = crypto::TotpSecret::parse(join(use.line.args, " "));
    if (use.draft.client.totp) return;
    throw use.line.error("this is not a secret in base32", "give 16 or more of the letters and the digits 2 to 7");
}

constexpr Option client_file_table[] = {
    {"ifconfig-push", "ADDRESS PEER|NETMASK [ALIAS]", in_client_file,
     "In a client's file, its fixed IPv4 address. With `ALIAS` it is told that one, for `client-nat` to translate.",
     read_fixed_address},
    {"ifconfig-ipv6-push", "ADDRESS/BITS [PEER]", in_client_file,
     "In a client's file, its fixed IPv6 address. The peer is the server's address by default.",
     [](Use use) { use.draft.client.ipv6 = ipv6_interface(use.line); }},
    {"iroute", "NETWORK [NETMASK]", in_client_file,
     "In a client's file, an IPv4 network behind that client. The server needs a `route` to it too.",
     [](Use use) { add_iroute(use, ipv4_network(use.line, 0)); }},
    {"iroute-ipv6", "NETWORK/BITS", in_client_file,
     "In a client's file, an IPv6 network behind that client. The server needs a `route-ipv6` to it too.",
     read_ipv6_iroute},
    {"push-reset", "", in_client_file, "In a client's file, drop everything that would be pushed so far.",
     [](Use use) { use.draft.client.pushes.clear(); }},
    {"push-remove", "PREFIX", in_client_file, "In a client's file, drop the pushed options that start with this text.",
     read_push_remove},
    {"override-username", "NAME", in_client_file,
     "In a client's file, know it by this user name from now on, in its tokens and in the status.", read_user_override},
    {"totp", "SECRET...", in_client_file | is_extension,
     "In a client's file, demand a one-time code (RFC 6238) as its password. The secret is in base32, and may stand "
     "only in client-config-dir.",
     read_totp},
    {"disable", "", in_client_file, "In a client's file, refuse that client.",
     [](Use use) { use.draft.client.disabled = true; }},
};

}  // namespace

const Subject server_options{"Server", server_table};
const Subject client_file_options{"Settings for one client", client_file_table};

}  // namespace vpn::options
