#include "platform/host/tunnel_dns.hpp"

#include <unistd.h>

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn::platform {
namespace {

void drop_bad_domains(std::vector<std::string>& domains) {
    std::erase_if(domains, [](const std::string& domain) {
        if (!is_domain_name(domain)) log::warning("DNS domain '{}' is left out: it is not a domain name", domain);
        return !is_domain_name(domain);
    });
}

}  // namespace

TunnelDns::TunnelDns(Journal& journal, std::string device, int device_index,
                     const std::optional<std::string>& private_folder)
    : journal_{journal},
      device_{std::move(device)},
      device_index_{device_index},
      isolated_{private_folder.has_value()},
      resolv_conf_{private_folder ? *private_folder + "/resolv.conf" : system_resolv_conf} {}

void TunnelDns::set(DnsSettings settings) {
    drop_bad_domains(settings.search_domains);
    drop_bad_domains(settings.routed_domains);
    if (settings == settings_) return;
    settings_ = std::move(settings);
    watch_ = {};
    if (settings_.servers.empty()) {
        if (settings_ != DnsSettings{})
            remarks_.say_once("the tunnel has no DNS server, so its domains are not used", log::Level::info);
        return journal_.undo_if(is_change_of<DnsEntry>);
    }

    const DnsBackEnd back_end = isolated_ ? DnsBackEnd::file : find_dns_back_end();
    if (!try_back_end(back_end) && back_end != DnsBackEnd::file) try_back_end(DnsBackEnd::file);
}

DnsEntry TunnelDns::entry(DnsBackEnd back_end) const {
    return {back_end, device_, device_index_, resolv_conf_, journal_.lock_path()};
}

bool TunnelDns::try_back_end(DnsBackEnd back_end) {
    journal_.record({entry(back_end)});
    try {
        const Fd alone = journal_.exclude_others();
        if (back_end == DnsBackEnd::file && !isolated_) watch_ = watch_resolv_conf(resolv_conf_);
        apply_dns(entry(back_end), settings_);
    } catch (const Error& error) {
        watch_ = {};
        log::warning("the tunnel's DNS settings are not in force through {}: {}", name_of(back_end), error.what());
        return false;
    }
    std::vector<std::string> servers;
    for (const Endpoint& server : settings_.servers) servers.push_back(server.address.to_string());
    log::info("DNS set to {} through {}", join(servers, ", "), name_of(back_end));
    return true;
}

void TunnelDns::keep() try {
    std::array<char, 4096> events{};
    while (::read(watch_.get(), events.data(), events.size()) > 0) continue;
    const Fd alone = journal_.exclude_others();
    restore_dns(entry(DnsBackEnd::file), settings_);
} catch (const Error& error) {
    watch_ = {};  // a failed write would wake us for another
    remarks_.say_once(fmt::format("the tunnel's DNS settings have been overwritten: {}", error.what()));
}

}  // namespace vpn::platform
