#include "core/status/status_file.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/base/version.hpp"

namespace vpn {
namespace {

/// Format 1 starts a row with the name, where these would pass for part of the frame.
bool looks_like_status_frame(std::string_view name) {
    constexpr std::array<std::string_view, 9> starts{
        ">",      "OpenVPN ", "ROUTING TABLE", "GLOBAL STATS", "Common Name", "Virtual Address", "Max bcast/mcast",
        "ERROR:", "SUCCESS:"};
    constexpr std::array<std::string_view, 7> words{"END",    "Updated",     "TITLE",        "TIME",
                                                    "HEADER", "CLIENT_LIST", "ROUTING_TABLE"};
    return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); }) ||
           std::ranges::find(words, name) != words.end();
}

std::string text_or_empty(const std::optional<IpAddress>& address) {
    return address ? address->to_string() : "";
}

/// OpenVPN 2.6 gives an IPv6 address no port.
std::string name_and_address(const ClientReport& client) {
    const Endpoint& from = client.remote;
    return status_field(client.name) + ',' + (from.address.is_v4() ? from.to_string() : from.address.to_string());
}

std::vector<std::string> routed_to(const ClientReport& client) {
    std::vector<std::string> addresses = client.addresses();
    addresses.insert(addresses.end(), client.routes.begin(), client.routes.end());
    for (const std::string& mac : client.stations) addresses.push_back(mac + "@0");  // OpenVPN adds the VLAN
    return addresses;
}

std::string peer_statistics(const Traffic& traffic, const ControlledProcess& process) {
    return fmt::format(
        "OpenVPN STATISTICS\nUpdated,{0}\n"
        "TUN/TAP read bytes,{1}\nTUN/TAP write bytes,{2}\n"
        "TCP/UDP read bytes,{3}\nTCP/UDP write bytes,{4}\nAuth read bytes,{2}\nEND\n",
        process.local_time(process.unix_now()), traffic.inner_bytes_out, traffic.inner_bytes_in, traffic.bytes_in,
        traffic.bytes_out);
}

std::string client_sections(const std::vector<ClientReport>& clients, const ControlledProcess& process) {
    std::string list = "Common Name,Real Address,Bytes Received,Bytes Sent,Connected Since\n";
    std::string routes = "Virtual Address,Common Name,Real Address,Last Ref\n";
    for (const ClientReport& client : clients) {
        list += fmt::format("{},{},{},{}\n", name_and_address(client), client.traffic.bytes_in,
                            client.traffic.bytes_out, process.local_time(client.connected_since));
        for (const std::string& address : routed_to(client)) {
            routes +=
                fmt::format("{},{},{}\n", address, name_and_address(client), process.local_time(client.last_heard));
        }
    }
    return fmt::format(
        "OpenVPN CLIENT LIST\nUpdated,{}\n{}ROUTING TABLE\n{}GLOBAL STATS\nMax bcast/mcast queue length,0\nEND\n",
        process.local_time(process.unix_now()), list, routes);
}

std::string tagged_rows(const std::vector<ClientReport>& clients, const ControlledProcess& process) {
    const auto both_times = [&](UnixTime time) { return fmt::format("{},{}", process.local_time(time), time); };
    std::string list =
        "HEADER,CLIENT_LIST,Common Name,Real Address,Virtual Address,Virtual IPv6 Address,Bytes Received,Bytes Sent,"
        "Connected Since,Connected Since (time_t),Username,Client ID,Peer ID,Data Channel Cipher\n";
    std::string routes = "HEADER,ROUTING_TABLE,Virtual Address,Common Name,Real Address,Last Ref,Last Ref (time_t)\n";
    for (const ClientReport& client : clients) {
        list += fmt::format("CLIENT_LIST,{},{},{},{},{},{},{},{},{},{}\n", name_and_address(client),
                            text_or_empty(client.ipv4), text_or_empty(client.ipv6), client.traffic.bytes_in,
                            client.traffic.bytes_out, both_times(client.connected_since), status_field(client.username),
                            client.id, client.peer_id, client.cipher);
        for (const std::string& address : routed_to(client)) {
            routes += fmt::format("ROUTING_TABLE,{},{},{}\n", address, name_and_address(client),
                                  both_times(client.last_heard));
        }
    }
    return fmt::format(
        "TITLE,{}\nTIME,{}\n{}{}GLOBAL_STATS,Max bcast/mcast queue length,0\nGLOBAL_STATS,dco_enabled,0\nEND\n",
        status_title(), both_times(process.unix_now()), list, routes);
}

}  // namespace

std::string format_status_file(const ControlledProcess& process, int format) {
    const TunnelReport report = process.report(true);
    if (report.kind != TunnelKind::server) return peer_statistics(report.traffic, process);
    std::string text = format == 1 ? client_sections(report.clients, process) : tagged_rows(report.clients, process);
    if (format == 3) std::ranges::replace(text, ',', '\t');  // no field holds either
    return text;
}

std::string status_field(std::string_view text) {
    if (text.empty()) return "UNDEF";
    std::string field = printable(text);
    // The last two are Unicode's line and paragraph separators, which Python's splitlines() honours.
    for (const std::string_view unsafe : {",", "\"", "\xE2\x80\xA8", "\xE2\x80\xA9"}) {
        for (std::size_t at = field.find(unsafe); at != std::string::npos; at = field.find(unsafe, at)) {
            field.replace(at, unsafe.size(), "_");
        }
    }
    return looks_like_status_frame(trim(field)) ? "_" + field : field;
}

std::string status_title() {
    return fmt::format("OpenVPN 2.6.0 compatible: vpn {}", version());
}

}  // namespace vpn
