// `vpn init`.

#include "app/site/site.hpp"
#include "core/base/format.hpp"
#include "core/config/push.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "crypto/encoding.hpp"
#include "crypto/key_file.hpp"
#include "crypto/random.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

/// Leaves room for PPPoE, IPv6, UDP and the largest AEAD header within 1500 bytes.
constexpr int site_mtu = 1416;
constexpr std::string_view site_ciphers = "AES-256-GCM:AES-128-GCM:CHACHA20-POLY1305";

/// What was asked for, checked, so that no value can break out of its line in a configuration.
struct SitePlan {
    std::string host;
    std::uint16_t port = 0;
    std::string proto;                      ///< "udp" or "tcp"
    std::optional<std::uint16_t> tcp_port;  ///< beside UDP
    Network network;
    std::optional<Network> network6;
    std::vector<Network> routes;
    std::vector<IpAddress> dns;
    bool full_tunnel = false;
    bool nat = false;
};

void choose_site_networks(const std::vector<std::string>& texts, SitePlan& plan) {
    std::optional<Network> network4;
    for (const std::string& text : texts) {
        const Network network = network_flag("--network", text);
        const bool is_v4 = network.address.is_v4();
        // OpenVPN's limits, so that it too can serve the site.
        const auto [shortest, longest] = is_v4 ? std::pair{16, 29} : std::pair{64, 124};
        if (network.prefix < shortest || network.prefix > longest) {
            throw bad_site_flag("--network", text, "is the wrong size",
                                fmt::format("use /{} to /{}", shortest, longest));
        }
        refuse_reserved("--network", network);
        if (std::exchange(is_v4 ? network4 : plan.network6, network)) {
            throw bad_site_flag("--network", text, "is the second of its family", "give one for IPv4 and one for IPv6");
        }
    }
    plan.network = network4.value_or(Network{IpAddress{Family::v4, {10, 8, 0, 0}}, 24});
}

SitePlan plan_site(const InitOptions& options) {
    const bool is_mistyped_address = options.host.find_first_not_of("0123456789.") == std::string::npos;
    if (!IpAddress::parse(options.host) && (is_mistyped_address || !is_domain_name(options.host))) {
        throw bad_site_flag("--host", options.host, "is not a host name or address",
                            "give the one that clients will dial, with no port, such as vpn.example.com");
    }
    if (options.port == 0) throw bad_site_flag("--port", "0", "is not a port", "use 1 to 65535");
    const std::string proto = to_lower(options.proto);
    if (proto != "udp" && proto != "tcp") {
        throw bad_site_flag("--proto", options.proto, "is not a protocol", "use udp or tcp");
    }
    if (options.tcp_port == 0) throw bad_site_flag("--tcp-port", "0", "is not a port", "use 1 to 65535");
    if (options.tcp_port && proto == "tcp")
        throw ConfigError{"--tcp-port", "this adds TCP to a UDP server", "remove it or --proto tcp"};
    SitePlan plan{.host = options.host,
                  .port = options.port,
                  .proto = proto,
                  .tcp_port = options.tcp_port,
                  .full_tunnel = options.full_tunnel,
                  .nat = options.nat || options.full_tunnel};
    choose_site_networks(options.networks, plan);
    if (const auto host = IpAddress::parse(options.host); host && plan.network.contains(*host)) {
        throw bad_site_flag("--host", options.host, "lies in the tunnel's own network", "choose another --network");
    }
    for (const std::string& text : options.routes) {
        plan.routes.push_back(network_flag("--route", text));
        if (plan.routes.back().prefix == 0) throw bad_site_flag("--route", text, "is everything", "use --full-tunnel");
        if (!plan.routes.back().address.is_v4() && !plan.network6) {
            throw bad_site_flag("--route", text, "needs IPv6 in the tunnel", "add a flag like --network fd00:8::/64");
        }
    }
    for (const std::string& text : options.dns) {
        const std::optional<IpAddress> server = IpAddress::parse(text);
        if (!server) throw bad_site_flag("--dns", text, "is not an IP address", "give a DNS server's address");
        plan.dns.push_back(*server);
    }
    return plan;
}

std::string site_pushes(const SitePlan& plan) {
    std::string text;
    if (plan.full_tunnel) {
        // Without an IPv6 network, a client's IPv6 is drawn in only to be refused, so that none leaks.
        text += "push \"redirect-gateway def1 ipv6\"\n";
        if (!plan.network6) text += "push \"block-ipv6\"\n";
    }
    for (const Network& route : plan.routes) text += fmt::format("push \"{}\"\n", route_option(route));
    for (const IpAddress& server : plan.dns) text += fmt::format("push \"dhcp-option DNS {}\"\n", server);
    if (plan.nat) text += "nat\n";
    return text.empty() ? text : "\n# What clients reach through this machine.\n" + text;
}

std::string site_listeners(const SitePlan& plan) {
    const std::string_view family = plan.host.find(':') != std::string::npos ? "6" : "";
    if (plan.tcp_port)
        return fmt::format("local * {0} udp{2}\nlocal * {1} tcp{2}\n", plan.port, *plan.tcp_port, family);
    return fmt::format("port {}\nproto {}{}\n", plan.port, plan.proto, family);
}

std::string_view site_exit_notice(const SitePlan& plan) {
    // A profile that may use TCP cannot say it itself: OpenVPN's older releases refuse that.
    if (plan.tcp_port) return "explicit-exit-notify 1\npush \"explicit-exit-notify 1\"\n";
    return plan.proto == "udp" ? "explicit-exit-notify 1\n" : "";
}

std::string server_config_text(const SitePlan& plan) {
    const std::string head = fmt::format(
        R"(# The server of {host}. Edit it freely, then run 'vpn reload'.
{listeners}dev tun

# The server takes the first address and lends out the rest.
topology subnet
server {network}
{network6}{pushes}
# Small enough that no packet is fragmented on the way.
tun-mtu {mtu}
keepalive 10 60
{exit_notice}
# Only this site's clients get in; to anyone else the port is silent.
remote-cert-tls client
dh none
data-ciphers {ciphers}
)",
        fmt::arg("host", plan.host), fmt::arg("listeners", site_listeners(plan)),
        fmt::arg("network",
                 fmt::format("{} {}", plan.network.address, IpAddress::netmask(Family::v4, plan.network.prefix))),
        fmt::arg("network6", plan.network6 ? fmt::format("server-ipv6 {}\n", *plan.network6) : ""),
        fmt::arg("pushes", site_pushes(plan)), fmt::arg("mtu", site_mtu),
        fmt::arg("exit_notice", site_exit_notice(plan)), fmt::arg("ciphers", site_ciphers));
    return head + ServerFile{".", head}.site_section();
}

/// What every profile starts with.
std::string client_config_text(const SitePlan& plan) {
    // OpenVPN would wait two minutes for an answer over UDP.
    const std::string fallback =
        plan.tcp_port ? fmt::format("remote {} {} tcp\nserver-poll-timeout 5\n", plan.host, *plan.tcp_port) : "";
    return fmt::format(
        "client\nremote {} {} {}\n{}nobind\ndev tun\ntun-mtu {}\n{}remote-cert-tls server\ndata-ciphers {}\n",
        plan.host, plan.port, plan.proto, fallback, site_mtu, plan.tcp_port ? "" : site_exit_notice(plan),
        site_ciphers);
}

struct NewSiteFile {
    std::string_view name;
    crypto::SecretText content;
    mode_t mode;
};

/// With the server's configuration last, so that a server cannot start on half a site.
std::vector<NewSiteFile> generate_site(const SitePlan& plan, UnixTime now) {
    using crypto::SecretText;
    using Purpose = crypto::CertificateRequest::Purpose;
    constexpr std::size_t max_common_name = 64;

    // The random part tells two sites' CAs apart in logs and trust stores.
    const std::string ca_name = "vpn site CA " + crypto::to_hex(crypto::random_bytes<4>());
    const crypto::CertificateRequest ca_request = site_request(ca_name, Purpose::authority, site_ca_days, now);
    const crypto::Credential ca = crypto::self_sign(ca_request);
    const crypto::Authority authority{{.content = SecretText{ca.certificate}}, {.content = ca.key}};
    const crypto::Credential server =
        authority.issue(site_request(plan.host.substr(0, max_common_name), Purpose::server, default_server_days, now));
    return {
        {site_file::ca_key, ca.key, platform::private_file},
        {site_file::ca_certificate, SecretText{ca.certificate}, platform::public_file},
        {site_file::server_key, server.key, platform::private_file},
        {site_file::server_certificate, SecretText{server.certificate}, platform::public_file},
        {site_file::wrap_key, crypto::generate_key(crypto::KeyKind::v2_server), platform::private_file},
        {site_file::crl, SecretText{sign_site_crl(authority, ca_request.not_before, {})}, platform::public_file},
        {site_file::branches, SecretText{branches_text({})}, platform::public_file},
        {site_file::addresses, {}, platform::public_file},
        {site_file::client_config, SecretText{client_config_text(plan)}, platform::public_file},
        {site_file::server_config, SecretText{server_config_text(plan)}, platform::public_file},
    };
}

void require_vacant_site(const std::string& dir, const std::vector<NewSiteFile>& files) {
    if (platform::file_exists(site_path(dir, site_file::format))) {
        throw Error{fmt::format("{} is a site already", dir),
                    "add to it with 'vpn client add', or choose another folder"};
    }
    const bool was_interrupted = platform::file_exists(site_path(dir, site_file::unfinished));
    for (const std::string& name : platform::list_directory(dir)) {
        const bool is_our_folder = name == site_file::client_files || name == site_file::groups;
        const bool is_ours = name == site_file::unfinished ||
                             (is_our_folder && platform::list_directory(site_path(dir, name)).empty()) ||
                             std::ranges::count(files, std::string_view{name}, &NewSiteFile::name) > 0;
        if ((was_interrupted && is_ours) || platform::is_draft_name(name) || name == "lost+found") continue;
        throw Error{fmt::format("{} is not empty: it holds {}", dir, printable(name)), "choose a new or empty folder"};
    }
}

/// In the reverse of their order, so that whatever a kill leaves is still marked unfinished.
void remove_site_files(const std::string& dir, const std::vector<NewSiteFile>& files) {
    for (auto file = files.rbegin(); file != files.rend(); ++file) platform::remove_file(site_path(dir, file->name));
    for (const auto folder : {site_file::client_files, site_file::groups}) ::rmdir(site_path(dir, folder).c_str());
    platform::remove_file(site_path(dir, site_file::unfinished));
    platform::remove_drafts(dir);
}

void write_site_files(const std::string& dir, const std::vector<NewSiteFile>& files) {
    const std::string marker = site_path(dir, site_file::unfinished);
    platform::create_file(marker, fmt::format("{}\n", site_file::format_line), platform::public_file);
    for (const auto folder : {site_file::client_files, site_file::groups})
        platform::make_directories(site_path(dir, folder), private_folder_mode);
    for (const NewSiteFile& file : files) platform::create_file(site_path(dir, file.name), file.content, file.mode);
    platform::rename_file(marker, site_path(dir, site_file::format));
}

}  // namespace

void run_init(const InitOptions& options) {
    const SitePlan plan = plan_site(options);
    const std::string& dir = options.dir;
    const std::string absolute = platform::absolute_path(dir);
    if (dir.empty() || printable(absolute) != absolute) {
        throw ConfigError{"init", fmt::format("the folder '{}' cannot be named in a configuration", printable(dir)),
                          "choose a path without control characters"};
    }
    platform::make_directories(dir, site_folder_mode);
    const platform::Fd lock = platform::lock_file(dir + "/.");
    const std::vector<NewSiteFile> files = generate_site(plan, platform::unix_now());
    require_vacant_site(dir, files);
    platform::set_mode(dir, site_folder_mode);
    remove_site_files(dir, files);
    require_vacant_site(dir, files);  // until its mode was set, others may have been able to add to it
    try {
        write_site_files(dir, files);
    } catch (const Error&) {
        remove_site_files(dir, files);
        throw;
    }
    print_site_output(fmt::format(
        "Made a site in {}. Let {} port {}{} through your firewall, then:\n\n"
        "    vpn client add alice --dir {} >alice.ovpn\n"
        "    sudo vpn --config {}\n",
        dir, to_upper(plan.proto), plan.port, plan.tcp_port ? fmt::format(" and TCP port {}", *plan.tcp_port) : "",
        quote_word(dir), quote_word(site_path(dir, site_file::server_config))));
}

}  // namespace vpn::app
