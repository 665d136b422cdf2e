#include "core/peering/peer_info.hpp"

#include <algorithm>

#include "core/base/text.hpp"
#include "core/base/version.hpp"
#include "core/config/config.hpp"

namespace vpn {
namespace {

constexpr std::size_t max_peer_variables = 64;
constexpr std::size_t max_peer_variable_size = 512;
constexpr int least_advertised_mtu = 1600;

bool is_peer_variable(std::string_view name) {
    return (name.starts_with("IV_") || name.starts_with("UV_")) && is_made_of(name, "_");
}

template <typename... Features>
constexpr std::uint32_t feature_bits(Features... features) {
    return (static_cast<std::uint32_t>(features) | ...);
}

using enum Feature;
constexpr std::uint32_t shared_features =
    feature_bits(data_v2, key_exporter, control_exit, dynamic_tls_crypt, epoch_format);
constexpr std::uint32_t client_features =
    feature_bits(unrequested_push, pending_timeout, dns_option, temporary_refusal, dns_option_v2, live_update);

}  // namespace

PeerInfo PeerInfo::parse(std::string_view text) {
    PeerInfo info;
    for (const std::string_view line : split(text, '\n')) {
        const auto [name, value] = cut(trim(line), '=');
        if (info.variables_.size() == max_peer_variables) break;
        if (line.size() <= max_peer_variable_size && is_peer_variable(name)) info.set(name, printable(value));
    }
    return info;
}

PeerInfo PeerInfo::ours(const Config& config) {
    const bool pulls = config.role == Role::client;
    PeerInfo info;
    info.set("IV_VER", "2.6.0");  // servers' scripts test this for the protocol level
    info.set("IV_PLAT", "linux");
    info.set("IV_GUI_VER", "vpn_" + std::string{version()});
    info.set("IV_PROTO", std::to_string(shared_features | (pulls ? client_features : feature_bits(p2p_negotiation))));
    info.set(line_variable, "1");
    info.set("IV_CIPHERS", join(config.data.ciphers, ":"));
    const auto allows = [&](std::string_view cipher) { return std::ranges::count(config.data.ciphers, cipher) > 0; };
    if (allows("AES-256-GCM") && allows("AES-128-GCM")) info.set("IV_NCP", "2");
    for (const auto& [name, value] : config.tls.peer_info) info.set(name, value);
    if (!pulls) return info;

    info.set("IV_MTU", std::to_string(std::max(config.link.tun_mtu, least_advertised_mtu)));
    const bool redirects = config.routing.takes_all(Family::v4) || config.routing.takes_all(Family::v6);
    const bool has_dns = !config.dns.effective().servers.empty();
    if (redirects || has_dns) info.set(wants_dns_variable, has_dns ? "0" : "1");
    if (info.get("IV_SSO").empty()) info.set("IV_SSO", "webauth,openurl,crtext");
    for (const char* flag : {"IV_TCPNL", "IV_LZO_STUB", "IV_COMP_STUB", "IV_COMP_STUBv2"}) info.set(flag, "1");
    // Offering an algorithm invites the server to use it, so only a profile that speaks of compression does.
    if (config.data.framing != Framing::none && config.data.allow_compression != AllowCompression::no) {
        for (const char* flag : {"IV_LZ4", "IV_LZ4v2"}) info.set(flag, "1");
        if (lzo_available()) info.set("IV_LZO", "1");
    }
    return info;
}

void PeerInfo::set(std::string_view name, std::string_view value) {
    std::erase_if(variables_, [&](const auto& variable) { return variable.first == name; });
    variables_.emplace_back(name, value);
}

std::string PeerInfo::serialize() const {
    std::string text;
    for (const auto& [name, value] : variables_) text.append(name).append("=").append(value).append("\n");
    return text;
}

std::string_view PeerInfo::get(std::string_view name) const {
    for (const auto& variable : variables_) {
        if (variable.first == name) return variable.second;
    }
    return {};
}

std::uint32_t PeerInfo::number(std::string_view name) const {
    return parse_number<std::uint32_t>(get(name)).value_or(0);
}

bool PeerInfo::offers(Feature feature) const {
    return (number("IV_PROTO") & feature_bits(feature)) != 0;
}

std::vector<std::string> PeerInfo::ciphers() const {
    std::vector<std::string> names;
    for (const std::string_view name : split(get("IV_CIPHERS"), ':')) names.emplace_back(name);
    if (names.empty() && number("IV_NCP") >= 2) return {"AES-256-GCM", "AES-128-GCM"};
    return names;
}

}  // namespace vpn
