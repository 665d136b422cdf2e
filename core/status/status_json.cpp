#include "core/status/status_json.hpp"

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/version.hpp"
#include "core/status/summary.hpp"

namespace vpn {
namespace {

using StatusJson = nlohmann::ordered_json;

/// Names come from peers, and need not be UTF-8.
std::string dump_status(const StatusJson& value, int indent) {
    return value.dump(indent, ' ', true, StatusJson::error_handler_t::replace);
}

StatusJson text_or_null(const std::string& text) {
    return text.empty() ? StatusJson{} : StatusJson(text);
}

template <AddressLike Address>
StatusJson text_or_null(const std::optional<Address>& address) {
    return text_or_null(address ? address->to_string() : "");
}

void add_traffic_fields(StatusJson& object, const Traffic& traffic) {
    object["bytes_received"] = traffic.bytes_in;
    object["bytes_sent"] = traffic.bytes_out;
    object["packets_received"] = traffic.packets_in;
    object["packets_sent"] = traffic.packets_out;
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
    add_traffic_fields(object, client.traffic);
    object["connected_since"] = client.connected_since;
    object["last_heard"] = client.last_heard;
    return object;
}

}  // namespace

std::string tunnel_json(const TunnelReport& report, UnixTime now) {
    StatusJson object;
    object["name"] = report.name;
    object["pid"] = report.pid;
    object["role"] = name_of(report.kind);
    object["state"] = name_of(report.state);
    object["reason"] = text_or_null(report.reason);
    object["state_since"] = report.state_since;
    object["device"] = text_or_null(report.device);
    object["addresses"] = StatusJson::array();
    for (const Network& address : report.addresses) object["addresses"].push_back(address.to_string());
    object["peer"] = text_or_null(report.peer);
    object["transport"] = report.peer ? StatusJson(transport_label(report.transport)) : StatusJson{};
    object["cipher"] = text_or_null(report.cipher);
    object["offloads"] = report.offloads;
    add_traffic_fields(object, report.traffic);
    for (const DropCount& drop : report.all_drops()) object["drops"][drop.reason] = drop.packets;
    object["expiries"] = StatusJson::array();
    for (const crypto::Expiry& expiry : report.expiries) {
        object["expiries"].push_back({{"what", expiry.what}, {"when", expiry.when}});
    }
    object["warnings"] = expiry_warnings(report, now);
    object["clients"] = StatusJson::array();
    for (const ClientReport& client : report.clients) object["clients"].push_back(client_json(client));
    return dump_status(object, -1);
}

std::string status_json(const std::vector<std::string>& tunnels, const std::vector<std::string>& left_kill_switches) {
    StatusJson document;
    document["version"] = version();
    document["tunnels"] = StatusJson::array();
    for (const std::string& text : tunnels) {
        StatusJson tunnel = StatusJson::parse(text, nullptr, false);
        if (!tunnel.is_object()) throw Error{"a tunnel's status is damaged", "try again"};
        document["tunnels"].push_back(std::move(tunnel));
    }
    document["left_kill_switches"] = left_kill_switches;
    return dump_status(document, 2);
}

}  // namespace vpn
