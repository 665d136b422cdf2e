#include "app/server/client_environment.hpp"

#include "app/tunnel/script_environment.hpp"
#include "crypto/encoding.hpp"
#include "platform/clock.hpp"

namespace vpn::app {
namespace {

void describe_by_name(platform::Environment& out, const ClientInfo& client, std::string_view name) {
    out.emplace_back("script_context", "init");
    describe_endpoint(out, "untrusted", client.path.remote);
    describe_certificates(out, client.identity);
    if (!name.empty()) out.emplace_back("common_name", name);
    if (!client.user.empty()) out.emplace_back("username", client.user);
    out.insert(out.end(), client.peer_info.variables().begin(), client.peer_info.variables().end());
}

}  // namespace

void describe_stranger(platform::Environment& out, const ClientInfo& client) {
    // The certificate's name at each handshake, also once username-as-common-name has renamed the client.
    describe_by_name(out, client, client.identity.common_name());
}

void describe_token(platform::Environment& out, const Tokens::Verdict& token) {
    constexpr std::array state_names{"Initial", "Authenticated", "Expired", "Invalid"};
    out.emplace_back("session_id", crypto::to_base64(token.session.id));
    out.emplace_back("session_state", state_names.at(static_cast<std::size_t>(token.state)));
}

void describe_client(platform::Environment& out, const ClientInfo& client) {
    describe_by_name(out, client, client.name);
    describe_endpoint(out, "trusted", client.path.remote);
    const UnixTime since = platform::to_unix_time(client.since);
    out.emplace_back("time_unix", std::to_string(since));
    out.emplace_back("time_ascii", platform::local_time(since));
    if (const auto& ipv4 = client.ipv4) {
        out.emplace_back("ifconfig_pool_remote_ip", ipv4->local.address.to_string());
        out.emplace_back(ipv4->peer ? "ifconfig_pool_local_ip" : "ifconfig_pool_netmask",
                         ipv4->peer.value_or(IpAddress::netmask(Family::v4, ipv4->local.prefix)).to_string());
    }
    if (const auto& ipv6 = client.ipv6) {
        out.emplace_back("ifconfig_pool_remote_ip6", ipv6->local.address.to_string());
        out.emplace_back("ifconfig_pool_ip6_netbits", std::to_string(ipv6->local.prefix));
        if (ipv6->peer) out.emplace_back("ifconfig_pool_local_ip6", ipv6->peer->to_string());
    }
}

void describe_totals(platform::Environment& out, const ClientInfo& client, const Traffic& traffic) {
    out.emplace_back("bytes_received", std::to_string(traffic.bytes_in));
    out.emplace_back("bytes_sent", std::to_string(traffic.bytes_out));
    out.emplace_back("time_duration", std::to_string(whole_seconds(platform::now() - client.since)));
}

}  // namespace vpn::app
