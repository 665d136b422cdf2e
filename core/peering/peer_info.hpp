#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vpn {

struct Config;

/// The bits of IV_PROTO.
enum class Feature : std::uint32_t {
    data_v2 = 1U << 1,
    unrequested_push = 1U << 2,
    key_exporter = 1U << 3,
    pending_timeout = 1U << 4,
    p2p_negotiation = 1U << 5,
    dns_option = 1U << 6,
    control_exit = 1U << 7,
    temporary_refusal = 1U << 8,
    dynamic_tls_crypt = 1U << 9,
    epoch_format = 1U << 10,
    dns_option_v2 = 1U << 11,
    live_update = 1U << 12,
};

/// Random for each run of a client, so that a server can tell its reconnection from another device.
inline constexpr std::string_view instance_variable = "IV_VPN_INSTANCE";
/// The tunnel address that a client had last, which a restarted server gives back if it can.
inline constexpr std::string_view last_address_variable = "IV_VPN_ADDRESS";
/// The name that a client of a shared key claims: that of its host, without the domain.
inline constexpr std::string_view host_name_variable = "IV_VPN_NAME";
/// 1 from a client that sends everything through the tunnel of its own accord, and has no DNS server for that.
/// 0 from one whose own configuration names a DNS server.
inline constexpr std::string_view wants_dns_variable = "IV_WANT_DNS";
/// 1 from an end that takes the messages of core/line.
inline constexpr std::string_view line_variable = "IV_VPN_LINE";

/// The NAME=value lines in which a peer describes itself.
class PeerInfo {
public:
    using Variables = std::vector<std::pair<std::string, std::string>>;

    /// Keeps only well-formed IV_ and UV_ variables, with printable values and within a size limit.
    static PeerInfo parse(std::string_view text);
    /// What we say as a pulling client or a point-to-point peer.
    static PeerInfo ours(const Config& config);

    void set(std::string_view name, std::string_view value);
    [[nodiscard]] std::string serialize() const;

    /// Empty if absent.
    [[nodiscard]] std::string_view get(std::string_view name) const;
    /// Zero if absent.
    [[nodiscard]] std::uint32_t number(std::string_view name) const;
    [[nodiscard]] bool offers(Feature feature) const;
    /// The ciphers that it can negotiate; none for a peer too old to.
    [[nodiscard]] std::vector<std::string> ciphers() const;
    [[nodiscard]] const Variables& variables() const { return variables_; }

private:
    Variables variables_;
};

}  // namespace vpn
