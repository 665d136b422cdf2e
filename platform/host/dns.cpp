#include "platform/host/dns.hpp"

#include <sys/inotify.h>

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "platform/files.hpp"
#include "platform/host/resolv_conf.hpp"
#include "platform/net/links.hpp"
#include "platform/process/child.hpp"

namespace vpn::platform {
namespace {

/// What stands for the host's own lines when it has no such file.
constexpr std::string_view no_resolv_conf = "# vpn: there was no such file\n";

std::string path_behind_links(const std::string& path) {
    return file_exists(path) ? real_path(path) : path;
}

bool has_usual_dns_port(const Endpoint& server) {
    return server.port == 0 || server.port == 53;
}

DnsSettings without_odd_ports(DnsSettings settings) {
    std::erase_if(settings.servers, [](const Endpoint& server) {
        if (has_usual_dns_port(server)) return false;
        log::warning("DNS server {} is left out: only systemd-resolved can use a port other than 53", server);
        return true;
    });
    return settings;
}

void tell_resolved(const DnsEntry& entry, const DnsSettings& settings) {
    const std::string link = std::to_string(entry.device_index);
    const bool takes_all = settings.routed_domains.empty();

    std::vector<std::string> domains{"resolvectl", "domain", link};
    domains.insert(domains.end(), settings.search_domains.begin(), settings.search_domains.end());
    for (const std::string& domain : settings.routed_domains) domains.push_back("~" + domain);
    // Without the root as a routing domain, the other links' servers would be asked as well.
    if (takes_all) domains.emplace_back("~.");

    std::vector<std::string> servers{"resolvectl", "dns", link};
    for (const Endpoint& server : settings.servers) {
        servers.push_back(has_usual_dns_port(server) ? server.address.to_string() : server.to_string());
    }
    run_system_program(std::move(domains));
    run_system_program({"resolvectl", "default-route", link, takes_all ? "yes" : "no"});
    run_system_program(std::move(servers));
}

/// Debian's resolvconf ranks records by name, and puts those that start with "tun" before the LAN's.
std::string resolvconf_record(const DnsEntry& entry) {
    return fmt::format("{}{}.vpn", entry.device.starts_with("tun") ? "" : "tun.", entry.device);
}

void tell_resolvconf(const DnsEntry& entry, const DnsSettings& settings) {
    std::vector<std::string> words{"resolvconf", "-a", resolvconf_record(entry), "-m", "0"};
    if (settings.routed_domains.empty()) words.emplace_back("-x");
    run_system_program(std::move(words), resolver_lines(settings));
}

/// In place, which keeps a symbolic link, a bind mount, the owner and the security label.
void edit_resolv_conf(const std::string& file, const std::function<std::string(std::string_view)>& edit) {
    const std::string before = file_exists(file) ? read_file(file) : std::string{no_resolv_conf};
    const std::string after = edit(before);
    if (after == before) return;
    if (after != no_resolv_conf) return overwrite_file(file, after);
    remove_file(real_path(file));
}

}  // namespace

std::string_view name_of(DnsBackEnd back_end) {
    if (back_end == DnsBackEnd::resolved) return "systemd-resolved";
    return back_end == DnsBackEnd::resolvconf ? "resolvconf" : "resolv.conf";
}

DnsBackEnd find_dns_back_end() {
    const std::string clues =
        path_behind_links(system_resolv_conf) + "\n" + try_read_file(system_resolv_conf).value_or("");
    const auto mentions = [&](std::string_view text) { return clues.find(text) != std::string::npos; };
    if ((mentions("/run/systemd/resolve/") || mentions("\nnameserver 127.0.0.53")) &&
        find_system_program("resolvectl")) {
        return DnsBackEnd::resolved;
    }
    if (mentions("resolvconf") && find_system_program("resolvconf")) return DnsBackEnd::resolvconf;
    return DnsBackEnd::file;
}

std::string host_resolver_settings() {
    const auto text_at = [](const std::string& path) { return try_read_file(path).value_or(""); };
    std::string records;
    bool has_tunnel_record = false;
    // Debian's resolvconf, then openresolv before and after it renamed the folder.
    for (const std::string folder :
         {"/run/resolvconf/interface/", "/run/resolvconf/interfaces/", "/run/resolvconf/keys/"}) {
        if (::access(folder.c_str(), R_OK) != 0) continue;
        for (const std::string& name : list_directory(folder)) {
            has_tunnel_record |= name.ends_with(".vpn");
            if (!name.ends_with(".vpn")) records += text_at(folder + name) + "\n";
        }
    }
    std::string own = remove_resolver_blocks(text_at(system_resolv_conf), [](const std::string&) { return true; });
    for (const std::string& text : {has_tunnel_record ? records : own, text_at("/run/systemd/resolve/resolv.conf"),
                                    text_at("/run/NetworkManager/no-stub-resolv.conf"), records}) {
        if (names_remote_server(text)) return text;
    }
    return own;
}

std::vector<Endpoint> host_name_servers() {
    std::vector<Endpoint> servers = name_servers_in(host_resolver_settings());
    if (!std::ranges::all_of(servers, is_local_stub)) std::erase_if(servers, is_local_stub);
    return servers;
}

void apply_dns(const DnsEntry& entry, const DnsSettings& settings) {
    if (entry.back_end == DnsBackEnd::resolved) return tell_resolved(entry, settings);
    const DnsSettings plain = without_odd_ports(settings);
    if (plain.servers.empty()) throw Error{"none of the DNS servers can be used", ""};
    if (entry.back_end == DnsBackEnd::resolvconf) return tell_resolvconf(entry, plain);
    edit_resolv_conf(entry.file, [&](std::string_view text) { return add_resolver_block(text, entry.owner, plain); });
}

void remove_dns(const DnsEntry& entry) {
    if (entry.back_end == DnsBackEnd::resolved) {
        // Its settings go with the device.
        if (find_link(entry.device_index))
            run_system_program({"resolvectl", "revert", std::to_string(entry.device_index)});
    } else if (entry.back_end == DnsBackEnd::resolvconf) {
        run_system_program({"resolvconf", "-d", resolvconf_record(entry), "-f"});
    } else {
        edit_resolv_conf(entry.file, [&](std::string_view text) {
            return remove_resolver_blocks(text, [&](const std::string& owner) { return owner == entry.owner; });
        });
    }
}

Fd watch_resolv_conf(const std::string& file) {
    Fd watch{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    for (const std::string& path : {file, folder_of(file), folder_of(path_behind_links(file))}) {
        ::inotify_add_watch(watch.get(), path.c_str(), IN_CLOSE_WRITE | IN_MOVED_TO);
    }
    return watch;
}

void restore_dns(const DnsEntry& entry, const DnsSettings& settings) {
    bool present = false;
    // Removing nothing still comments out the servers that have been appended.
    edit_resolv_conf(entry.file, [&](std::string_view text) {
        return remove_resolver_blocks(text, [&](const std::string& owner) {
            present |= owner == entry.owner;
            return false;
        });
    });
    if (!present) apply_dns(entry, settings);
}

void repair_resolv_conf(const std::string& file) {
    if (::access(file.c_str(), R_OK | W_OK) != 0) return;
    edit_resolv_conf(file, [](std::string_view text) {
        return remove_resolver_blocks(text, [](const std::string& owner) {
            return !file_exists(owner) || static_cast<bool>(try_lock_file(owner));
        });
    });
}

}  // namespace vpn::platform
