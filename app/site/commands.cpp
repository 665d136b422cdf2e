#include "app/site/commands.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "app/ops/control_client.hpp"
#include "app/site/create.hpp"
#include "app/site/layout.hpp"
#include "app/site/site.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "core/tunnel/certificate_watch.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

void print_site_output(std::string_view text) {
    platform::write_all(STDOUT_FILENO, text, "the output");
}

/// The shell made the file in `>alice.ovpn` readable by all.
void keep_output_private() {
    struct stat output {};
    if (::fstat(STDOUT_FILENO, &output) != 0 || !S_ISREG(output.st_mode)) return;
    if (::fchmod(STDOUT_FILENO, platform::private_file) != 0) {
        log::warning("others may be able to read this profile: {}", platform::describe_errno(errno));
    }
}

void print_profile(const crypto::SecretText& profile, const std::string& name) {
    keep_output_private();
    try {
        platform::write_all(STDOUT_FILENO, profile, "the profile");
    } catch (const Error& error) {
        throw Error{error.what(),
                    fmt::format("it is safe in the site, and 'vpn client show {}' prints it again", name)};
    }
}

/// The site is unlocked before printing, so that a pager holds nobody up.
void issue_and_print(const std::string& dir, const std::string& name, int days, decltype(&Site::add_client) issue) {
    const crypto::SecretText profile = [&] {
        Site site{dir};
        (site.*issue)(name, days, platform::unix_now());
        return site.profile(name);
    }();
    print_profile(profile, name);
}

std::string_view site_client_status(const SiteClient& client, UnixTime now) {
    if (client.revoked) return "revoked";
    if (client.certificate.not_after < now) return "expired";
    return client.certificate.not_after <= now + crypto::expiry_notice ? "expiring" : "valid";
}

std::string site_clients_table(const std::vector<SiteClient>& clients, UnixTime now) {
    std::size_t width = std::string_view{"NAME"}.size();
    for (const SiteClient& client : clients) width = std::max(width, client.name.size());
    const auto row = [&](std::string_view name, std::string_view status, std::string_view expires) {
        return fmt::format("{:{}}  {:8}  {}\n", name, width, status, expires);
    };
    std::string table = row("NAME", "STATUS", "EXPIRES");
    for (const SiteClient& client : clients) {
        table += row(client.name, site_client_status(client, now), crypto::format_date(client.certificate.not_after));
    }
    return table;
}

/// A valid name, like the other values, holds nothing that JSON would escape.
std::string site_clients_json(const std::vector<SiteClient>& clients, UnixTime now) {
    std::vector<std::string> objects;
    objects.reserve(clients.size());
    for (const SiteClient& client : clients) {
        objects.push_back(fmt::format(R"({{"name":"{}","status":"{}","expires":{},"serial":"{}","sha256":"{}"}})",
                                      client.name, site_client_status(client, now), client.certificate.not_after,
                                      client.certificate.serial,
                                      crypto::format_fingerprint(client.certificate.sha256)));
    }
    return fmt::format("{{\"clients\":[{}]}}\n", join(objects, ","));
}

void warn_if_site_moved(const Site& site, const std::string& dir) {
    if (site.is_named_by_its_config()) return;
    log::warning(
        "{} does not name this folder's {} by its full path; if the site was moved or copied, correct the paths "
        "there, or the server will not see this change",
        site_path(dir, site_file::server_config), site_file::crl);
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

void run_init(const InitOptions& options) {
    const SitePlan plan = plan_site(options);
    create_site(options.dir, plan, platform::unix_now());
    print_site_output(
        fmt::format("Made a site in {}. Let {} port {} through your firewall, then:\n\n"
                    "    vpn client add alice --dir {} >alice.ovpn\n"
                    "    sudo vpn --config {}\n",
                    options.dir, to_upper(options.proto), plan.port, quote_word(options.dir),
                    quote_word(site_path(options.dir, site_file::server_config))));
}

void run_client_add(const std::string& dir, const std::string& name, int days) {
    issue_and_print(dir, name, days, &Site::add_client);
}

void run_client_renew(const std::string& dir, const std::string& name, int days) {
    issue_and_print(dir, name, days, &Site::renew_client);
}

void run_client_show(const std::string& dir, const std::string& name) {
    const crypto::SecretText profile = Site{dir}.profile(name);
    print_profile(profile, name);
}

void run_client_revoke(const std::string& dir, const std::string& name) {
    Site site{dir};
    const bool changed = site.revoke_client(name, platform::unix_now());
    warn_if_site_moved(site, dir);
    await_servers(site_path(platform::real_path(dir), site_file::crl));
    print_site_output(changed ? fmt::format("Revoked {}.\n", name) : fmt::format("{} was revoked already.\n", name));
}

void run_client_list(const std::string& dir, bool json) {
    std::vector<SiteClient> clients;
    std::optional<Error> damage;  // one bad file must not hide the rest
    for (const Site site{dir}; const std::string& name : site.client_names()) {
        try {
            clients.push_back(site.client(name));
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
    warn_if_site_moved(site, dir);
    print_site_output(fmt::format("The server's certificate now runs to {}. Run 'vpn reload' to use it.\n",
                                  crypto::format_date(end)));
}

}  // namespace vpn::app
