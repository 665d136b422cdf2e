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
std::string real_address(const ClientReport& client) {
    return client.remote.address.is_v4() ? client.remote.to_string() : client.remote.address.to_string();
}

std::vector<std::string> routed_to(const ClientReport& client) {
    std::vector<std::string> addresses;
    if (client.ipv4) addresses.push_back(client.ipv4->to_string());
    if (client.ipv6) addresses.push_back(client.ipv6->to_string());
    addresses.insert(addresses.end(), client.routes.begin(), client.routes.end());
    for (const std::string& mac : client.stations) addresses.push_back(mac + "@0");  // OpenVPN adds the VLAN
    return addresses;
}

class StatusWriter {
public:
    StatusWriter(const ControlledProcess& process, int format)
        : process_{process}, format_{format}, report_{process.report(true)} {}

    std::string write() && {
        if (report_.kind != TunnelKind::server) {
            statistics();
        } else if (format_ == 1) {
            sections();
        } else {
            tagged_rows();
        }
        row("END");
        return std::move(text_);
    }

private:
    template <typename... Fields>
    void row(const Fields&... fields) {
        const char separator = format_ == 3 && report_.kind == TunnelKind::server ? '\t' : ',';
        (((text_ += fmt::format("{}", fields)) += separator), ...);
        text_.back() = '\n';
    }

    void statistics() {
        const Traffic& traffic = report_.traffic;
        row("OpenVPN STATISTICS");
        row("Updated", process_.local_time(process_.unix_now()));
        row("TUN/TAP read bytes", traffic.inner_bytes_out);
        row("TUN/TAP write bytes", traffic.inner_bytes_in);
        row("TCP/UDP read bytes", traffic.bytes_in);
        row("TCP/UDP write bytes", traffic.bytes_out);
        row("Auth read bytes", traffic.inner_bytes_in);
    }

    void sections() {
        row("OpenVPN CLIENT LIST");
        row("Updated", process_.local_time(process_.unix_now()));
        row("Common Name", "Real Address", "Bytes Received", "Bytes Sent", "Connected Since");
        for (const ClientReport& client : report_.clients) {
            row(status_field(client.name), real_address(client), client.traffic.bytes_in, client.traffic.bytes_out,
                process_.local_time(client.connected_since));
        }
        row("ROUTING TABLE");
        row("Virtual Address", "Common Name", "Real Address", "Last Ref");
        for (const ClientReport& client : report_.clients) {
            for (const std::string& address : routed_to(client)) {
                row(address, status_field(client.name), real_address(client), process_.local_time(client.last_heard));
            }
        }
        row("GLOBAL STATS");
        row("Max bcast/mcast queue length", 0);
    }

    void tagged_rows() {
        const UnixTime now = process_.unix_now();
        row("TITLE", status_title());
        row("TIME", process_.local_time(now), now);
        row("HEADER", "CLIENT_LIST", "Common Name", "Real Address", "Virtual Address", "Virtual IPv6 Address",
            "Bytes Received", "Bytes Sent", "Connected Since", "Connected Since (time_t)", "Username", "Client ID",
            "Peer ID", "Data Channel Cipher");
        for (const ClientReport& client : report_.clients) {
            row("CLIENT_LIST", status_field(client.name), real_address(client), text_or_empty(client.ipv4),
                text_or_empty(client.ipv6), client.traffic.bytes_in, client.traffic.bytes_out,
                process_.local_time(client.connected_since), client.connected_since, status_field(client.username),
                client.id, client.peer_id, client.cipher);
        }
        row("HEADER", "ROUTING_TABLE", "Virtual Address", "Common Name", "Real Address", "Last Ref",
            "Last Ref (time_t)");
        for (const ClientReport& client : report_.clients) {
            for (const std::string& address : routed_to(client)) {
                row("ROUTING_TABLE", address, status_field(client.name), real_address(client),
                    process_.local_time(client.last_heard), client.last_heard);
            }
        }
        row("GLOBAL_STATS", "Max bcast/mcast queue length", 0);
        row("GLOBAL_STATS", "dco_enabled", 0);
    }

    const ControlledProcess& process_;
    int format_;
    TunnelReport report_;
    std::string text_;
};

}  // namespace

std::string format_status_file(const ControlledProcess& process, int format) {
    return StatusWriter{process, format}.write();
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
