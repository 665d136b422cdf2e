#pragma once

#include <string_view>

#include "core/base/address.hpp"
#include "platform/host/script.hpp"

namespace vpn {
struct Config;
namespace crypto {
struct PeerIdentity;
}
}  // namespace vpn

/// OpenVPN's variables for scripts.
namespace vpn::app {

/// config, daemon_pid, verb, and remote_N, proto_N and their kin.
void describe_process(platform::Environment& out, const Config& config);
/// PREFIX_ip or PREFIX_ip6, and PREFIX_port, where the prefix is "trusted" or "untrusted".
void describe_endpoint(platform::Environment& out, std::string_view prefix, const Endpoint& endpoint);
/// For each depth N: X509_N_field, tls_id_N, tls_serial_N, tls_serial_hex_N, tls_digest_N and tls_digest_sha256_N.
void describe_certificates(platform::Environment& out, const crypto::PeerIdentity& identity);

}  // namespace vpn::app
