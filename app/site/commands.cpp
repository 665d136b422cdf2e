#include "app/site/commands.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <functional>
#include <set>
#include <thread>

#include "app/ops/control_client.hpp"
#include "app/site/enrolment.hpp"
#include "app/site/layout.hpp"
#include "app/site/site.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/tunnel/certificate_watch.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/host/kernel_settings.hpp"

namespace vpn::app {
namespace {

/// The site is unlocked before printing, so that a pager holds nobody up.
crypto::SecretText print_profile_after(const std::string& dir, const std::string& name,
                                       const std::function<void(Site&)>& change) {
    crypto::SecretText profile = [&] {
        Site site{dir};
        change(site);
        return site.profile(name);
    }();
    keep_output_private();
    try {
        platform::write_all(STDOUT_FILENO, profile, "the profile");
    } catch (const Error& error) {
        throw Error{error.what(),
                    fmt::format("it is safe in the site, and 'vpn client show {}' prints it again", name)};
    }
    return profile;
}

struct ListedClient : SiteClient {
    ClientFile file;
};

std::vector<std::string> subnet_texts(const ClientFile& file, std::string_view quote = "") {
    std::vector<std::string> texts;
    texts.reserve(file.subnets.size());
    for (const Network& subnet : file.subnets) texts.push_back(fmt::format("{0}{1}{0}", quote, subnet));
    return texts;
}

/// On stderr, since a profile may follow. All of it lies outside the site's folder.
void explain_branch(const Site& site, const std::string& name) {
    const ClientFile file = site.client_file(name);
    if (file.subnets.empty()) return;
    log::info(
        "{} is the way to {}. Run 'vpn reload' to route that; connected OpenVPN apps learn of it when they reconnect",
        name, join(subnet_texts(file), " and "));
    std::set<std::string> switches;
    for (const Network& subnet : file.subnets) switches.insert(platform::forwarding_sysctl(subnet.address.family));
    log::info("its machine must forward ('sysctl {}'), and its LAN must route the VPN's networks to that machine",
              join({switches.begin(), switches.end()}, " "));
    if (const ServerFile server = site.server_file(); !server.says("nat") && !server.says("client-to-client"))
        log::info(
            "other clients reach it only if the server's host forwards; else add client-to-client to server.conf");
}

std::string_view site_client_status(const SiteClient& client, UnixTime now) {
    if (client.revoked) return "revoked";
    if (client.certificate.not_after < now) return "expired";
    return client.certificate.not_after <= now + crypto::expiry_notice ? "expiring" : "valid";
}

/// The last two columns are there only if a client has something for them.
std::string site_clients_table(const std::vector<ListedClient>& clients, UnixTime now) {
    std::size_t name_width = std::string_view{"NAME"}.size();
    std::size_t group_width = std::string_view{"GROUP"}.size();
    bool is_wide = false;
    for (const ListedClient& client : clients) {
        name_width = std::max(name_width, client.name.size());
        group_width = std::max(group_width, client.file.group.size());
        is_wide = is_wide || !client.file.group.empty() || !client.file.subnets.empty();
    }
    std::string table;
    const auto add_row = [&](const auto&... cells) {
        table.append(trim(fmt::format("{2:{0}}  {3:8}  {4:23}  {5:{1}}  {6}", name_width, group_width, cells...)));
        table.push_back('\n');
    };
    add_row("NAME", "STATUS", "EXPIRES", is_wide ? "GROUP" : "", is_wide ? "SUBNETS" : "");
    for (const ListedClient& client : clients) {
        add_row(client.name, site_client_status(client, now), crypto::format_date(client.certificate.not_after),
                client.file.group, join(subnet_texts(client.file), ","));
    }
    return table;
}

/// A valid name, like the other values, holds nothing that JSON would escape.
std::string site_clients_json(const std::vector<ListedClient>& clients, UnixTime now) {
    std::vector<std::string> objects;
    objects.reserve(clients.size());
    for (const ListedClient& client : clients) {
        objects.push_back(fmt::format(
            R"({{"name":"{}","status":"{}","expires":{},"serial":"{}","sha256":"{}","group":{},"subnets":[{}]}})",
            client.name, site_client_status(client, now), client.certificate.not_after, client.certificate.serial,
            crypto::format_fingerprint(client.certificate.sha256),
            client.file.group.empty() ? "null" : '"' + client.file.group + '"',
            join(subnet_texts(client.file, "\""), ",")));
    }
    return fmt::format("{{\"clients\":[{}]}}\n", join(objects, ","));
}

/// Whatever is wrong with server.conf, the change has been made.
void warn_unless_served(const Site& site, const std::string& dir, std::string_view directive,
                        std::string_view name) try {
    if (site.server_file().names(directive, name)) return;
    log::warning("{} does not name this folder's {}, so the server may not see this change; {}",
                 site_path(dir, site_file::server_config), name,
                 site.is_upgraded() ? fmt::format("write `{} {}` at its end", directive, name)
                                    : "if the site was moved or copied, 'vpn server upgrade' mends it");
} catch (const Error& error) {
    log::warning("{}", error.what());
}

/// Another user's server cannot be asked, but has looked by itself within two of its intervals.
void await_servers(const std::string& crl) try {
    const FoundTunnels found = find_tunnels();
    for (const RunningTunnel& tunnel : found.running) {
        if (tunnel.role != name_of(TunnelKind::client)) std::ignore = tunnel.ask("revocations " + printable(crl));
    }
    found.require_all_answered();
    if (::geteuid() != 0) std::this_thread::sleep_for(2 * revocation_poll_interval);
} catch (const Error& error) {
    throw Error{fmt::format("the revocation is saved, but a server may not have applied it: {}", error.what()), ""};
}

}  // namespace

void keep_output_private() {
    struct stat output {};
    if (::fstat(STDOUT_FILENO, &output) != 0 || !S_ISREG(output.st_mode)) return;
    if (::fchmod(STDOUT_FILENO, platform::private_file) != 0) {
        log::warning("others may be able to read this secret: {}", platform::describe_errno(errno));
    }
}

void print_site_output(std::string_view text) {
    platform::write_all(STDOUT_FILENO, text, "the output");
}

void run_client_add(const std::string& dir, const std::string& name, int days, ClientOptions options) {
    crypto::SecretText secret;
    const crypto::SecretText profile = print_profile_after(dir, name, [&](Site& site) {
        // A revoked name stays enrolled, but its secret may have been lost with its keys.
        require_site_name("client", name);
        options.totp = options.totp || (!options.no_totp && !site.client_file(name).totp.empty());
        site.add_client(name, days, options, platform::unix_now());
        secret = site.client_file(name).totp;
        if (const std::string group = site.client_file(name).group; !group.empty() && !options.group)
            log::info("{} is in the group {}, as before", name, group);
        explain_branch(site, name);
    });
    if (options.totp) show_enrolment(name, secret, profile);
}

void run_client_set(const std::string& dir, const std::string& name, const ClientOptions& options) {
    if (options == ClientOptions{})
        throw ConfigError{"client set", "nothing is to change", "see vpn client set --help"};
    Site site{dir};
    site.change_client(name, options);
    if (!options.subnets.empty()) explain_branch(site, name);
    if (options.totp) show_enrolment(name, site.client_file(name).totp, site.profile(name));
    if (options.totp || options.no_totp) log::info("'vpn client show {}' prints the profile that goes with it", name);
    print_site_output(fmt::format("Changed {}. Run 'vpn reload' to put that in force.\n", name));
}

void run_client_renew(const std::string& dir, const std::string& name, int days) {
    print_profile_after(dir, name, [&](Site& site) { site.renew_client(name, days, platform::unix_now()); });
}

void run_client_show(const std::string& dir, const std::string& name) {
    print_profile_after(dir, name, [](Site&) {});
}

void run_client_revoke(const std::string& dir, const std::string& name, bool only_earlier) {
    Site site{dir};
    const bool changed = site.revoke_client(name, only_earlier, platform::unix_now());
    warn_unless_served(site, dir, "crl-verify", site_file::crl);
    await_servers(site_path(platform::real_path(dir), site_file::crl));
    if (only_earlier) {
        return print_site_output(changed ? fmt::format("Revoked the earlier profiles of {}.\n", name)
                                         : fmt::format("{} has no earlier profile to revoke.\n", name));
    }
    print_site_output(changed ? fmt::format("Revoked {}.\n", name) : fmt::format("{} was revoked already.\n", name));
    if (site.withdraw_subnets(name)) print_site_output("Run 'vpn reload' to withdraw the routes to its subnets.\n");
}

void run_client_list(const std::string& dir, bool json) {
    std::vector<ListedClient> clients;
    std::optional<Error> damage;  // one bad file must not hide the rest
    for (const Site site{dir}; const std::string& name : site.client_names()) {
        try {
            clients.push_back({site.client(name), site.client_file(name)});
        } catch (const Error& error) {
            if (damage) log::error("{}", damage->what());
            damage = error;
        }
    }
    const UnixTime now = platform::unix_now();
    print_site_output(json ? site_clients_json(clients, now) : site_clients_table(clients, now));
    if (damage) throw Error{*damage};
}

void run_server_renew(const std::string& dir, int days) {
    Site site{dir};
    const UnixTime end = site.renew_server(days, platform::unix_now());
    warn_unless_served(site, dir, "cert", site_file::server_certificate);
    print_site_output(fmt::format("The server's certificate now runs to {}. Run 'vpn reload' to use it.\n",
                                  crypto::format_date(end)));
}

void run_server_upgrade(const std::string& dir, bool force) {
    Site site{dir};
    if (!site.upgrade(force)) return print_site_output("The site has the newest format already.\n");
    warn_unless_served(site, dir, "crl-verify", site_file::crl);
    print_site_output("Upgraded the site. Profiles do not change. Restart any server that still runs from before.\n");
    if (site.server_file().says("name-server"))
        print_site_output("Names are on; remove `name-server` from server.conf to leave clients' DNS alone.\n");
}

}  // namespace vpn::app
