#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/bytes.hpp"
#include "core/base/time.hpp"

namespace vpn::crypto {

/// The SHA-256 of a certificate.
using Fingerprint = std::array<std::uint8_t, 32>;

/// "ab:cd:...", as scripts get it in tls_digest_sha256_N.
std::string format_fingerprint(std::span<const std::uint8_t> fingerprint);
/// That many hex pairs in either case, with or without colons.
std::optional<Buffer> parse_digest(std::string_view text, std::size_t size);

inline constexpr UnixTime seconds_per_day = UnixTime{24} * 3600;
/// How long before a certificate or CRL expires people are told.
inline constexpr UnixTime expiry_notice = 30 * seconds_per_day;

/// "2025-01-31 09:00:00 UTC".
std::string format_date(UnixTime time);

/// What a certificate says. In a peer's chain, no text holds a control character.
struct CertificateInfo {
    std::string subject;  ///< as OpenVPN writes it: "C=KG, O=Example, CN=alice"
    std::string issuer;
    std::string common_name;  ///< of a peer, what x509-username-field makes it
    std::string serial;       ///< decimal
    std::string serial_hex;   ///< "0a:1b"
    Fingerprint sha256{};
    std::array<std::uint8_t, 20> sha1{};
    UnixTime not_before = 0;
    UnixTime not_after = 0;
    /// For scripts: those of the subject, in order, as {"CN", "alice"}; or else what x509-track names.
    std::vector<std::pair<std::string, std::string>> fields;
    std::string pem;  ///< of a peer's, under TlsSettings::keep_certificates

    friend bool operator==(const CertificateInfo&, const CertificateInfo&) = default;
};

/// Who the handshake proved the peer to be.
struct PeerIdentity {
    /// The peer's own certificate first, so the index is OpenVPN's depth. Empty with a PSK or no client certificate.
    std::vector<CertificateInfo> chain;

    [[nodiscard]] std::string_view common_name() const {
        return chain.empty() ? std::string_view{} : std::string_view{chain.front().common_name};
    }
    friend bool operator==(const PeerIdentity&, const PeerIdentity&) = default;
};

}  // namespace vpn::crypto
