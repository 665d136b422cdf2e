#include "core/status/summary.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/host.hpp"
#include "core/base/text.hpp"
#include "core/base/version.hpp"
#include "core/status/status_file.hpp"
#include "crypto/tls/identity.hpp"

namespace vpn {
namespace {

std::string rounded_size(std::uint64_t bytes) {
    if (bytes < 1024) return fmt::format("{} B", bytes);
    constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = static_cast<double>(bytes) / 1024;
    std::size_t unit = 0;
    for (; size >= 1024; ++unit) size /= 1024;
    return fmt::format("{:.1f} {}", size, units.at(unit));
}

std::string rounded_period(UnixTime seconds) {
    constexpr UnixTime day = crypto::seconds_per_day;
    if (seconds < 60) return fmt::format("{}s", std::max<UnixTime>(seconds, 0));
    if (seconds < 3600) return fmt::format("{}m {}s", seconds / 60, seconds % 60);
    if (seconds < day) return fmt::format("{}h {}m", seconds / 3600, seconds % 3600 / 60);
    return fmt::format("{}d {}h", seconds / day, seconds % day / 3600);
}

std::string listed_or_none(const std::vector<std::string>& items) {
    return items.empty() ? "none" : join(items, ", ");
}

std::vector<std::string> network_texts(const std::vector<Network>& networks) {
    std::vector<std::string> texts;
    texts.reserve(networks.size());
    for (const Network& network : networks) texts.push_back(network.to_string());
    return texts;
}

std::vector<std::string> dns_server_texts(const TunnelReport& report) {
    std::vector<std::string> texts;
    texts.reserve(report.dns_servers.size());
    for (const Endpoint& server : report.dns_servers) {
        texts.push_back(has_usual_dns_port(server) ? server.address.to_string() : server.to_string());
    }
    return texts;
}

std::string first_few(std::vector<std::string> items) {
    constexpr std::size_t most = 6;
    if (const std::size_t count = items.size(); count > most) {
        items.resize(most);
        items.back() = fmt::format("and {} more", count - most + 1);
    }
    return join(items, ", ");
}

std::string dns_summary(const TunnelReport& report) {
    if (report.dns_servers.empty()) return {};
    std::string text = first_few(dns_server_texts(report));
    if (!report.dns_domains.empty()) text += " for " + first_few(report.dns_domains);
    if (!report.search_domains.empty()) text += "; search " + first_few(report.search_domains);
    return text;
}

std::string drop_list(const std::vector<DropCount>& drops) {
    std::vector<std::string> items;
    for (const DropCount& drop : drops) {
        if (drop.packets > 0) items.push_back(fmt::format("{} {}", drop.packets, drop.reason));
    }
    return listed_or_none(items);
}

std::string line_summary(const LineStats& line, const Traffic& traffic) {
    std::vector<std::string> items;
    if (line.round_trip_ms) items.push_back(fmt::format("round trip {:.1f} ms", *line.round_trip_ms));
    if (line.loss_in) items.push_back(fmt::format("loss in {:.1f}%", *line.loss_in * 100));
    if (line.loss_out) items.push_back(fmt::format("loss out {:.1f}%", *line.loss_out * 100));
    if (traffic.packets_repaired > 0) items.push_back(fmt::format("{} packets repaired", traffic.packets_repaired));
    if (line.shaper_rate) items.push_back(fmt::format("paced at {}/s", rounded_size(*line.shaper_rate)));
    return join(items, ", ");
}

/// A sentence for each certificate or CRL that has run out, or will within 30 days.
std::vector<std::string> expiry_warnings(const TunnelReport& report, UnixTime now) {
    std::vector<std::string> warnings;
    for (const crypto::Expiry& expiry : report.expiries) {
        if (expiry.when <= now) {
            warnings.push_back(fmt::format("{} expired {} ago", expiry.what, rounded_period(now - expiry.when)));
        } else if (expiry.when - now <= crypto::expiry_notice) {
            warnings.push_back(fmt::format("{} expires in {}", expiry.what, rounded_period(expiry.when - now)));
        }
    }
    return warnings;
}

using ClientRow = std::array<std::string, 10>;

ClientRow client_row(const ClientReport& client, UnixTime now) {
    return {status_field(client.name),
            client.remote.to_string(),
            listed_or_none(client.addresses()),
            client.cipher,
            rounded_size(client.traffic.bytes_in),
            rounded_size(client.traffic.bytes_out),
            rounded_period(now - client.connected_since),
            rounded_size(client.rates.in + client.rates.out) + "/s",
            client.version.empty() ? "unknown" : printable(client.version),
            drop_list(drops_of(client.traffic))};
}

std::string client_table(const std::vector<ClientReport>& clients, UnixTime now) {
    std::vector<ClientRow> rows{
        {"NAME", "FROM", "ADDRESSES", "CIPHER", "RECEIVED", "SENT", "AGE", "RATE", "VERSION", "DROPS"}};
    for (const ClientReport& client : clients) rows.push_back(client_row(client, now));

    // One long name must not stretch every row.
    constexpr std::size_t widest_column = 64;
    std::array<std::size_t, std::tuple_size_v<ClientRow>> widths{};
    for (const ClientRow& row : rows) {
        for (std::size_t column = 0; column + 1 < row.size(); ++column) {
            widths[column] = std::clamp(row[column].size(), widths[column], widest_column);
        }
    }
    std::string text;
    for (const ClientRow& row : rows) {
        text += "  ";
        for (std::size_t column = 0; column + 1 < row.size(); ++column) {
            text += fmt::format("  {:{}}", row[column], widths[column]);
        }
        text += fmt::format("  {}\n", row.back());
    }
    return text;
}

using StatusJson = nlohmann::ordered_json;

/// Names come from peers, and need not be UTF-8.
std::string dump_status(const StatusJson& value, int indent) {
    return value.dump(indent, ' ', true, StatusJson::error_handler_t::replace);
}

/// The library copies and prints by recursion, even as it parses, and has no limit of its own.
bool is_shallow_json(std::string_view text) {
    constexpr int deepest = 16;
    int depth = 0;
    bool is_quoted = false;
    for (std::size_t at = 0; at < text.size() && depth <= deepest; ++at) {
        const char letter = text[at];
        if (letter == '\\') ++at;
        if (letter == '"') is_quoted = !is_quoted;
        if (!is_quoted && (letter == '[' || letter == '{')) ++depth;
        if (!is_quoted && (letter == ']' || letter == '}')) --depth;
    }
    return depth <= deepest;
}

StatusJson text_or_null(const std::string& text) {
    return text.empty() ? StatusJson{} : StatusJson(text);
}

template <AddressLike Address>
StatusJson text_or_null(const std::optional<Address>& address) {
    return text_or_null(address ? address->to_string() : "");
}

StatusJson number_or_null(auto number) {
    return number == 0 ? StatusJson{} : StatusJson(number);
}

/// Of a tunnel or of a client.
void add_traffic_fields(StatusJson& object, const auto& report, const std::vector<DropCount>& drops) {
    const auto rounded = [](const std::optional<double>& value) {
        return value ? StatusJson(std::round(*value * 1e5) / 1e5) : StatusJson{};
    };
    object["bytes_received"] = report.traffic.bytes_in;
    object["bytes_sent"] = report.traffic.bytes_out;
    object["packets_received"] = report.traffic.packets_in;
    object["packets_sent"] = report.traffic.packets_out;
    object["packets_repaired"] = report.traffic.packets_repaired;
    object["rate_received"] = report.rates.in;
    object["rate_sent"] = report.rates.out;
    object["rtt_ms"] = rounded(report.line.round_trip_ms);
    object["loss_in"] = rounded(report.line.loss_in);
    object["loss_out"] = rounded(report.line.loss_out);
    object["shaper_rate"] = report.line.shaper_rate ? StatusJson(*report.line.shaper_rate) : StatusJson{};
    for (const DropCount& drop : drops) object["drops"][drop.reason] = drop.packets;
}

StatusJson client_json(const ClientReport& client) {
    StatusJson object;
    object["id"] = client.id;
    object["name"] = text_or_null(client.name);
    object["username"] = text_or_null(client.username);
    object["peer"] = client.remote.to_string();
    object["transport"] = transport_label(client.transport);
    object["ipv4"] = text_or_null(client.ipv4);
    object["ipv6"] = text_or_null(client.ipv6);
    object["routes"] = client.routes;
    object["cipher"] = client.cipher;
    object["version"] = text_or_null(client.version);
    object["platform"] = text_or_null(client.platform);
    add_traffic_fields(object, client, drops_of(client.traffic));
    object["connected_since"] = client.connected_since;
    object["last_heard"] = client.last_heard;
    return object;
}

}  // namespace

std::string format_summary(const TunnelReport& report, UnixTime now) {
    std::string text = fmt::format("{}: {}, {} for {} (pid {})\n", printable(report.name), name_of(report.kind),
                                   name_of(report.state), rounded_period(now - report.state_since), report.pid);
    const auto field = [&text](std::string_view label, std::string_view value) {
        if (!value.empty()) text += fmt::format("  {:<11}{}\n", label, printable(value));
    };
    field("reason", report.reason);
    if (report.peer) field("peer", fmt::format("{} over {}", *report.peer, transport_label(report.transport)));
    field("device", report.device);
    field("addresses", join(network_texts(report.addresses), ", "));
    const std::string narrow = report.path_mtu == 0 ? "" : fmt::format("; the path carries {}", report.path_mtu);
    if (report.mtu != 0) field("mtu", std::to_string(report.mtu) + narrow);
    field("routes", first_few(network_texts(report.routes)));
    field("dns", dns_summary(report));
    field("cipher", report.cipher);
    field("offloads", listed_or_none(report.offloads));
    field("traffic", fmt::format("{} received, {} sent", rounded_size(report.traffic.bytes_in),
                                 rounded_size(report.traffic.bytes_out)));
    field("rate", fmt::format("{}/s in, {}/s out", rounded_size(report.rates.in), rounded_size(report.rates.out)));
    field("line", line_summary(report.line, report.traffic));
    field("drops", drop_list(report.all_drops()));
    if (const auto& [count, last, last_at] = report.failed_logins; count > 0) {
        field("logins", fmt::format("{} failed, the last {} ago: {}", count, rounded_period(now - last_at), last));
    }
    for (const std::string& warning : expiry_warnings(report, now)) field("warning", warning);
    if (report.kind == TunnelKind::server) field("clients", std::to_string(report.client_count));
    if (!report.clients.empty()) text += client_table(report.clients, now);
    return text;
}

std::string tunnel_json(const TunnelReport& report, UnixTime now) {
    StatusJson object;
    object["name"] = report.name;
    object["pid"] = report.pid;
    object["role"] = name_of(report.kind);
    object["state"] = name_of(report.state);
    object["reason"] = text_or_null(report.reason);
    object["state_since"] = report.state_since;
    object["device"] = text_or_null(report.device);
    object["addresses"] = network_texts(report.addresses);
    object["mtu"] = number_or_null(report.mtu);
    object["path_mtu"] = number_or_null(report.path_mtu);
    object["routes"] = network_texts(report.routes);
    object["dns"] = {
        {"servers", dns_server_texts(report)}, {"domains", report.dns_domains}, {"search", report.search_domains}};
    object["peer"] = text_or_null(report.peer);
    object["transport"] = report.peer ? StatusJson(transport_label(report.transport)) : StatusJson{};
    object["cipher"] = text_or_null(report.cipher);
    object["offloads"] = report.offloads;
    add_traffic_fields(object, report, report.all_drops());
    object["failed_logins"] = report.failed_logins.count;
    object["expiries"] = StatusJson::array();
    for (const crypto::Expiry& expiry : report.expiries) {
        object["expiries"].push_back({{"what", expiry.what}, {"when", expiry.when}});
    }
    object["warnings"] = expiry_warnings(report, now);
    object["clients"] = StatusJson::array();
    for (const ClientReport& client : report.clients) object["clients"].push_back(client_json(client));
    return dump_status(object, -1);
}

std::string status_json(const std::vector<StatusAnswer>& tunnels, const std::vector<std::string>& left_kill_switches) {
    StatusJson document;
    document["version"] = version();
    document["tunnels"] = StatusJson::array();
    for (const auto& [pid, text] : tunnels) {
        StatusJson tunnel = is_shallow_json(text) ? StatusJson::parse(text, nullptr, false) : StatusJson{};
        if (!tunnel.is_object()) throw Error{"a tunnel's status is damaged", "try again"};
        tunnel["pid"] = pid;
        document["tunnels"].push_back(std::move(tunnel));
    }
    document["left_kill_switches"] = left_kill_switches;
    return dump_status(document, 2);
}

}  // namespace vpn
