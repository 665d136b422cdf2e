#pragma once

#include <string>

#include "core/base/host.hpp"
#include "platform/fd.hpp"

namespace vpn::platform {

inline constexpr const char* system_resolv_conf = "/etc/resolv.conf";

enum class DnsBackEnd : std::uint8_t { resolved, resolvconf, file };

std::string_view name_of(DnsBackEnd back_end);
/// Whatever is in charge of /etc/resolv.conf.
DnsBackEnd find_dns_back_end();
/// Where that is systemd-resolved: whether /etc/resolv.conf leads programs past its stub, as its uplink file does.
bool bypasses_resolved();

/// A resolv.conf with every tunnel's edit undone; empty if it cannot be read.
std::string text_without_tunnels(const std::string& file);
/// The resolv.conf that the host would have if no tunnel ran. If that names only a stub on the loopback, the one that
/// names the servers behind the stub, where it can be found.
std::string host_resolver_settings();
/// Those servers, or else the stub. systemd-resolved lists a tunnel's servers among the host's.
std::vector<Endpoint> host_name_servers();

/// Where one tunnel's DNS settings have been put.
struct DnsEntry {
    DnsBackEnd back_end = DnsBackEnd::file;
    std::string device;
    int device_index = 0;
    std::string file;
    std::string owner;  ///< a file that is locked for as long as the tunnel lives

    friend bool operator==(const DnsEntry&, const DnsEntry&) = default;
};

/// Replaces what a resolvconf or file entry held before. Both throw if the back end refuses.
void apply_dns(const DnsEntry& entry, const DnsSettings& settings);
void remove_dns(const DnsEntry& entry);

/// Opens `watch` if need be. It becomes readable when the file may have been rewritten, as DHCP clients do on every new
/// network, or when systemd-resolved's settings may have changed.
void watch_dns(Fd& watch, const DnsEntry& entry);
/// Puts a file entry back if it has gone.
void restore_dns(const DnsEntry& entry, const DnsSettings& settings);

/// Removes the blocks of tunnels that no longer run, as after a power cut. Does nothing without the right to.
void repair_resolv_conf(const std::string& file);

}  // namespace vpn::platform
