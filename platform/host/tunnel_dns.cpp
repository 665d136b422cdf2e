#include "platform/host/tunnel_dns.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "platform/host/resolv_conf.hpp"
#include "platform/host/resolved.hpp"

namespace vpn::platform {
namespace {

void drop_bad_domains(std::vector<std::string>& domains) {
    std::erase_if(domains, [](const std::string& domain) {
        if (!is_domain_name(domain)) log::warning("DNS domain '{}' is left out: it is not a domain name", domain);
        return !is_domain_name(domain);
    });
}

/// What stands in the way of a choice; empty if nothing does.
std::string obstacle_to(const DnsChoice& choice, bool plain_only) {
    const auto& [dnssec, transport, sni] = choice.demands;
    if (transport == "DoT" && !sni.empty() && !is_domain_name(sni)) return "its sni is not a domain name";
    if (!transport.empty() && transport != "plain" && transport != "DoT") return "only plain DNS and DoT are supported";
    if (!plain_only) return "";
    if (transport == "DoT") return "DoT needs systemd-resolved's stub";
    if (dnssec == "yes") return "DNSSEC needs systemd-resolved's stub";
    return std::ranges::any_of(choice.servers, has_usual_dns_port)
               ? ""
               : "a port other than 53 needs systemd-resolved's stub";
}

std::string addresses_of_servers(const std::vector<Endpoint>& servers) {
    std::vector<std::string> addresses;
    for (const Endpoint& server : servers) addresses.push_back(server.address.to_string());
    return join(addresses, ", ");
}

bool names_dockers_server(const std::string& file) {
    const IpAddress docker{Family::v4, {127, 0, 0, 11}};
    return std::ranges::count(name_servers_in(text_without_tunnels(file)), docker, &Endpoint::address) > 0;
}

/// Debian's resolvconf leaves the LAN's server behind ours, to be asked whenever the tunnel is down.
bool names_other_server(const std::string& file, const std::vector<Endpoint>& ours) {
    return std::ranges::any_of(name_servers_in(text_without_tunnels(file)), [&](const Endpoint& server) {
        return !is_local_stub(server) && std::ranges::count(ours, server.address, &Endpoint::address) == 0;
    });
}

}  // namespace

TunnelDns::TunnelDns(Journal& journal, std::string device, int device_index,
                     const std::optional<std::string>& private_folder)
    : journal_{journal},
      isolated_{private_folder.has_value()},
      file_entry_{DnsBackEnd::file, std::move(device), device_index,
                  private_folder ? *private_folder + "/resolv.conf" : system_resolv_conf, journal.lock_path()} {}

void TunnelDns::set(DnsSettings settings) {
    drop_bad_domains(settings.search_domains);
    drop_bad_domains(settings.routed_domains);
    for (DnsChoice& choice : settings.choices) drop_bad_domains(choice.routed_domains);
    if (settings == settings_) return;
    settings_ = std::move(settings);
    watch_ = {};
    edits_file_ = false;
    link_domains_.reset();
    if (settings_.servers.empty()) {
        if (!settings_.search_domains.empty() || !settings_.routed_domains.empty())
            remarks_.say_once("the tunnel has no DNS server, so its domains are not used", log::Level::info);
        return journal_.undo_if(is_change_of<DnsEntry>);
    }

    const DnsBackEnd back_end = isolated_ ? DnsBackEnd::file : find_dns_back_end();
    const bool bypassed = back_end == DnsBackEnd::resolved && bypasses_resolved();
    const bool in_force = try_back_end(back_end, back_end != DnsBackEnd::resolved || bypassed);
    const bool leaks = back_end == DnsBackEnd::resolvconf && chosen_.routed_domains.empty() &&
                       names_other_server(file_entry_.file, chosen_.servers);
    if (back_end != DnsBackEnd::file) {
        if (!in_force || bypassed || leaks) try_back_end(DnsBackEnd::file, true);
        if (!edits_file_) journal_.undo_if([&](const Change& old) { return old == Change{file_entry_}; });
    }

    if (bypassed && in_force && !chosen_.routed_domains.empty()) {
        remarks_.say_once(
            "/etc/resolv.conf bypasses systemd-resolved, so names cannot be split between DNS servers; "
            "link it to /run/systemd/resolve/stub-resolv.conf");
    }
    if (edits_file_ && !isolated_ && names_dockers_server(file_entry_.file)) {
        remarks_.say_once(
            "the tunnel's DNS servers displace Docker's 127.0.0.11, so the names of other containers may "
            "not resolve; to keep it, add --dns-updown disable");
    }
}

DnsChoice TunnelDns::choose(bool plain_only) {
    std::vector<DnsChoice> choices = settings_.choices;
    if (choices.empty()) choices.push_back({settings_.servers, settings_.routed_domains});
    // The last resort, since the host's own servers would be asked no more safely, and outside the tunnel.
    const std::size_t as_demanded = choices.size();
    for (std::size_t at = 0; at < as_demanded; ++at)
        choices.push_back({choices[at].servers, choices[at].routed_domains});

    for (std::size_t at = 0; at < choices.size(); ++at) {
        DnsChoice& choice = choices[at];
        const std::string addresses = addresses_of_servers(choice.servers);
        if (const std::string obstacle = obstacle_to(choice, plain_only); !obstacle.empty()) {
            if (at < as_demanded) remarks_.say_once(fmt::format("DNS server {} is skipped: {}", addresses, obstacle));
            continue;
        }
        if (at >= as_demanded)
            remarks_.say_once(fmt::format(
                "with no other DNS server to use, {} is asked in plain DNS, through the tunnel", addresses));
        if (plain_only && std::erase_if(choice.servers, std::not_fn(has_usual_dns_port)) > 0)
            remarks_.say_once("DNS servers with a port other than 53 are left out: they need systemd-resolved's stub");
        if (settings_.exclusive) choice.routed_domains.clear();
        return choice;
    }
    throw Error{"none of the DNS servers can be used", ""};
}

DnsSettings TunnelDns::chosen_settings() const {
    return {chosen_.servers, settings_.search_domains, chosen_.routed_domains};
}

bool TunnelDns::try_back_end(DnsBackEnd back_end, bool plain_only) {
    DnsEntry entry = file_entry_;
    entry.back_end = back_end;
    journal_.record({entry});
    try {
        const Fd alone = journal_.exclude_others();
        chosen_ = choose(plain_only);
        if (back_end != DnsBackEnd::resolvconf && !isolated_) watch_dns(watch_, entry);
        if (back_end == DnsBackEnd::resolved) {
            claim_domains();
            set_link_servers(file_entry_.device_index, chosen_);
        } else {
            apply_dns(entry, chosen_settings());
            edits_file_ = back_end == DnsBackEnd::file;
        }
    } catch (const Error& error) {
        if (back_end == DnsBackEnd::resolved) link_domains_.reset();
        if (!link_domains_) watch_ = {};
        log::warning("the tunnel's DNS settings are not in force through {}: {}", name_of(back_end), error.what());
        return false;
    }
    log::info("DNS set to {} through {}", addresses_of_servers(chosen_.servers), name_of(back_end));
    return true;
}

/// Gives the link its own domains, and a copy of each that would otherwise win names from it.
void TunnelDns::claim_domains() {
    // systemd-resolved takes 256, and counts the old list along with the new.
    constexpr std::size_t most_link_domains = 128;
    std::vector<std::string> domains = settings_.search_domains;
    for (const std::string& domain : chosen_.routed_domains) domains.push_back("~" + domain);
    if (chosen_.routed_domains.empty()) domains.emplace_back("~.");

    std::map<std::string, std::vector<std::string>> shared;
    for (const auto& [link, domain] : find_rival_domains(domains)) {
        shared[link].push_back(domain);
        // A search domain is copied as one: names without a dot go only to links that have any.
        if (std::ranges::count(domains, domain) == 0 && domains.size() < most_link_domains) domains.push_back(domain);
    }
    if (std::exchange(link_domains_, domains) != domains) set_link_domains(file_entry_.device_index, domains);

    if (chosen_.routed_domains.empty()) return;
    for (const auto& [link, its] : shared) {
        const std::string fix = link.empty() ? "take them out of Domains= in resolved.conf"
                                             : fmt::format("run: resolvectl domain {} ''", link);
        remarks_.say_once(
            fmt::format("systemd-resolved also sends names under {} to {}, outside the tunnel; to stop that, {}",
                        join(its, " "), link.empty() ? "its global DNS servers" : "the DNS servers of " + link, fix));
    }
}

std::optional<std::uint32_t> TunnelDns::resolver_to_confine() const {
    struct stat folder {};
    if (!link_domains_ || !chosen_.routed_domains.empty() || ::stat(resolved_folder, &folder) != 0) return std::nullopt;
    return folder.st_uid;
}

void TunnelDns::keep() {
    std::array<char, 4096> events{};
    while (::read(watch_.get(), events.data(), events.size()) > 0) continue;
    try {
        const Fd alone = journal_.exclude_others();
        if (edits_file_) restore_dns(file_entry_, chosen_settings());
    } catch (const Error& error) {
        edits_file_ = false;  // a failed write would wake us for another
        remarks_.say_once(fmt::format("the tunnel's DNS settings have been overwritten: {}", error.what()));
    }
    try {
        if (link_domains_) claim_domains();
    } catch (const Error& error) {
        remarks_.say_once(fmt::format("the tunnel's DNS domains may be out of date: {}", error.what()));
    }
}

}  // namespace vpn::platform
