#include "platform/host/dns.hpp"

#include <fcntl.h>
#include <sys/inotify.h>

#include "core/base/format.hpp"
#include "platform/files.hpp"
#include "platform/host/resolv_conf.hpp"
#include "platform/host/resolved.hpp"
#include "platform/net/links.hpp"
#include "platform/process/child.hpp"

namespace vpn::platform {
namespace {

/// What stands for the host's own lines when it has no such file.
constexpr std::string_view no_resolv_conf = "# vpn: there was no such file\n";

std::string path_behind_links(const std::string& path) {
    return file_exists(path) ? real_path(path) : path;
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

/// The space is claimed first, so a full disk changes nothing. Then one write, which the kernel does not interrupt
/// within a page, covers all of the old text, so a kill before the file is cut to length leaves only padding.
void write_resolv_conf(const Fd& fd, const std::string& file, const std::string& text, std::size_t old_size) {
    const std::string padded = pad_resolver_file(text, old_size);
    const bool lacks_space = padded.size() > old_size &&
                             ::fallocate(fd.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(padded.size())) != 0 &&
                             (errno == ENOSPC || errno == EDQUOT);
    if (lacks_space || ::fcntl(fd.get(), F_SETFL, 0) != 0) throw os_error("write " + file);
    write_all(fd.get(), padded, file);
    if (padded != text && ::ftruncate(fd.get(), static_cast<off_t>(text.size())) != 0) throw os_error("write " + file);
}

/// In place, which keeps a symbolic link, a bind mount, the owner and the security label.
void edit_resolv_conf(const std::string& file, const std::function<std::string(std::string_view)>& edit) {
    const bool exists = file_exists(file);
    const std::string before = exists ? read_file(file) : std::string{no_resolv_conf};
    const std::string after = edit(before);
    if (after == before) return;
    if (!exists) return create_file(follow_safe_link(file), after, public_file);
    if (after == no_resolv_conf) {
        remove_file(real_path(file));
        return;
    }
    // Opened to append, as that does not empty it. What another program has put there meanwhile must not be lost.
    const Fd fd = open_for_writing(file, true, public_file);
    if (read_file(file) != before) return edit_resolv_conf(file, edit);
    write_resolv_conf(fd, file, after, before.size());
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

std::string text_without_tunnels(const std::string& file) {
    return remove_resolver_blocks(try_read_file(file).value_or(""), [](const std::string&) { return true; });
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
    std::string own = text_without_tunnels(system_resolv_conf);
    for (const std::string& text :
         {has_tunnel_record ? records : own, text_without_tunnels("/run/systemd/resolve/resolv.conf"),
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

bool bypasses_resolved() {
    const std::vector<Endpoint> servers = name_servers_in(text_without_tunnels(system_resolv_conf));
    return servers.empty() || !std::ranges::all_of(servers, is_local_stub);
}

void apply_dns(const DnsEntry& entry, const DnsSettings& settings) {
    if (entry.back_end == DnsBackEnd::resolvconf) return tell_resolvconf(entry, settings);
    edit_resolv_conf(entry.file,
                     [&](std::string_view text) { return add_resolver_block(text, entry.owner, settings); });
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

void watch_dns(Fd& watch, const DnsEntry& entry) {
    if (!watch) watch = Fd{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    const auto add = [&](const std::string& path) {
        ::inotify_add_watch(watch.get(), path.c_str(), IN_CLOSE_WRITE | IN_MOVED_TO);
    };
    if (entry.back_end == DnsBackEnd::resolved) return add(resolved_folder);
    for (const std::string& path : {entry.file, folder_of(entry.file), folder_of(path_behind_links(entry.file))})
        add(path);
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
