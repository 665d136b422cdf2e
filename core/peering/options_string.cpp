#include "core/peering/options_string.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "crypto/digest.hpp"
#include "crypto/stages/stage.hpp"

namespace vpn {
namespace {

constexpr std::string_view null_cipher = "[null-cipher]";
constexpr std::string_view null_digest = "[null-digest]";

std::string_view device_type_name(DeviceType type) {
    return type == DeviceType::tap ? "tap" : type == DeviceType::null ? "null" : "tun";
}

/// OpenVPN's worst-case packet size, which older peers compare with their own.
std::size_t announced_link_mtu(const Config& config, Transport transport, const crypto::Cipher& cipher,
                               Framing framing) {
    const auto digest = crypto::Digest::find(config.data.digest);
    std::size_t size = config.link.tun_mtu + config.link.tun_mtu_extra;
    size += config.mode == Mode::static_key ? 8 : 5;
    size += cipher.is_aead() ? 44 : 2 * cipher.iv_size + (digest ? digest->size() : 0);
    size += (transport == Transport::tcp ? 2 : 0) + (framing != Framing::none ? 1 : 0);
    return size + (config.link.fragment.bytes > 0 ? 4 : 0);
}

int announced_tun_mtu(const LinkConfig& link) {
    return link.announced_mtu != 0 ? link.announced_mtu : link.tun_mtu + link.tun_mtu_extra;
}

std::string_view announced_protocol(const Config& config, Transport transport) {
    if (transport == Transport::udp) return "UDPv4";
    return config.dials() ? "TCPv4_CLIENT" : "TCPv4_SERVER";
}

void add_announced_addresses(std::vector<std::string>& items, const Config& config) {
    if (config.role == Role::client || config.role == Role::server) return;
    if (config.device.ipv6) items.emplace_back("tun-ipv6");
    if (!config.device.ipv4) return;
    const auto& [local, peer] = *config.device.ipv4;
    items.push_back(
        peer ? fmt::format("ifconfig {} {}", *peer, local.address)
             : fmt::format("ifconfig {} {}", local.base().address, IpAddress::netmask(Family::v4, local.prefix)));
}

}  // namespace

std::string options_string(const Config& config, Transport transport, std::string_view cipher_name, Framing framing) {
    const crypto::Cipher cipher =
        crypto::Cipher::find(cipher_name).value_or(crypto::Cipher{.key_size = 16, .iv_size = 8});
    const bool is_static = config.mode == Mode::static_key;
    const WrappingConfig& wrapping = config.tls.wrappings.at(config.link.wrapping);
    const KeyDirection direction = is_static           ? config.data.secret_direction
                                   : wrapping.tls_auth ? wrapping.direction
                                                       : KeyDirection::none;
    std::vector<std::string> items{"V4", fmt::format("dev-type {}", device_type_name(config.device.type)),
                                   fmt::format("link-mtu {}", announced_link_mtu(config, transport, cipher, framing)),
                                   fmt::format("tun-mtu {}", announced_tun_mtu(config.link)),
                                   fmt::format("proto {}", announced_protocol(config, transport))};
    add_announced_addresses(items, config);
    if (framing != Framing::none) items.emplace_back("comp-lzo");
    if (config.link.fragment.bytes > 0) items.emplace_back("mtu-dynamic");
    if (direction != KeyDirection::none) items.push_back(fmt::format("keydir {}", send_slot(direction)));
    if (!cipher_name.empty())
        items.push_back(fmt::format("cipher {}", cipher_name == "none" ? null_cipher : cipher_name));
    items.push_back(
        fmt::format("auth {}", cipher.is_aead() || config.data.digest == "none" ? null_digest : config.data.digest));
    items.push_back(fmt::format("keysize {}", cipher.key_size * 8));
    if (is_static) return join(items, ",") + ",secret";
    if (wrapping.tls_auth) items.emplace_back("tls-auth");
    return join(items, ",") + (config.is_tls_server() ? ",key-method 2,tls-server" : ",key-method 2,tls-client");
}

std::optional<std::string_view> find_option(std::string_view options, std::string_view name) {
    for (const std::string_view item : split(options, ',')) {
        if (const auto [first, rest] = cut(item, ' '); first == name) return rest;
    }
    return std::nullopt;
}

std::string cipher_in_options(std::string_view options) {
    const std::string_view name = find_option(options, "cipher").value_or("");
    return name == null_cipher ? "none" : std::string{name};
}

std::optional<Difference> warn_of_differences(std::string_view who, std::string_view theirs, const Config& config,
                                              const PeerOptions& agreed, bool framing_was_pushed) {
    if (!theirs.starts_with("V4,")) return std::nullopt;
    std::optional<Difference> first;
    const auto warn = [&](std::string_view advice, bool is_certain = false) {
        const Difference difference{fmt::format("{}: {}", who, advice), is_certain};
        log::limited(log::Level::warning, "{}", difference.advice);
        if (!first) first = difference;
    };

    const std::string_view device = find_option(theirs, "dev-type").value_or("null");
    if (device != "null" && config.device.type != DeviceType::null && device != device_type_name(config.device.type)) {
        warn(fmt::format("the peer has dev {} and we have dev {}; use the same at both ends", printable(device),
                         device_type_name(config.device.type)),
             device == "tun" || device == "tap");
    }
    const auto compare_presence = [&](std::string_view item, bool ours, std::string_view directive) {
        if (find_option(theirs, item).has_value() == ours) return;
        warn(fmt::format("framing mismatch: only {} has {}; set it alike at both ends", ours ? "this end" : "the peer",
                         directive));
    };
    if (!framing_was_pushed) compare_presence("comp-lzo", agreed.framing != Framing::none, "comp-lzo or compress");
    compare_presence("mtu-dynamic", agreed.fragment.bytes > 0, "fragment");

    const auto digest = crypto::Digest::find(find_option(theirs, "auth").value_or(""));
    if (digest && digest->name() != agreed.digest && !crypto::Cipher::find(agreed.cipher).value().is_aead()) {
        warn(fmt::format("the peer's digest is {} and ours is {}; give both ends the same `auth`", digest->name(),
                         agreed.digest));
    }
    return first;
}

}  // namespace vpn
