#include "app/tunnel/script_environment.hpp"

#include <unistd.h>

#include "core/base/format.hpp"
#include "core/config/config.hpp"
#include "crypto/tls/identity.hpp"
#include "platform/clock.hpp"

namespace vpn::app {

void describe_process(platform::Environment& out, const Config& config) {
    out.emplace_back("config", config.config_path);
    out.emplace_back("daemon", config.process.daemon ? "1" : "0");
    out.emplace_back("daemon_log_redirect", config.log.file.empty() ? "0" : "1");
    out.emplace_back("daemon_pid", std::to_string(::getpid()));
    static const UnixTime start_time = platform::unix_now();
    out.emplace_back("daemon_start_time", std::to_string(start_time));
    out.emplace_back("verb", std::to_string(config.log.verbosity));

    int number = 0;
    const auto add = [&](std::string_view name, const auto& value) {
        out.emplace_back(fmt::format("{}_{}", name, number), fmt::format("{}", value));
    };
    for (const ConnectionConfig& connection : config.connections) {
        ++number;
        add("remote", connection.host);
        add("remote_port", connection.port);
        add("proto", connection.transport == Transport::udp ? "udp" : "tcp-client");
        if (connection.bind) add("local_port", connection.bind->port);
    }
    for (const ListenerConfig& listener : config.listeners) {
        ++number;
        if (!listener.host.empty()) add("local", listener.host);
        add("local_port", listener.port);
        add("remote_port", listener.port);
        add("proto", listener.transport == Transport::udp ? "udp" : "tcp-server");
    }
}

void describe_endpoint(platform::Environment& out, std::string_view prefix, const Endpoint& endpoint) {
    out.emplace_back(fmt::format("{}_ip{}", prefix, endpoint.address.is_v4() ? "" : "6"), endpoint.address.to_string());
    out.emplace_back(fmt::format("{}_port", prefix), std::to_string(endpoint.port));
}

void describe_certificates(platform::Environment& out, const crypto::PeerIdentity& identity) {
    for (std::size_t depth = 0; depth < identity.chain.size(); ++depth) {
        const crypto::CertificateInfo& certificate = identity.chain[depth];
        for (const auto& [field, value] : certificate.fields) {
            out.emplace_back(fmt::format("X509_{}_{}", depth, field), value);
        }
        out.emplace_back(fmt::format("tls_id_{}", depth), certificate.subject);
        out.emplace_back(fmt::format("tls_serial_{}", depth), certificate.serial);
        out.emplace_back(fmt::format("tls_serial_hex_{}", depth), certificate.serial_hex);
        out.emplace_back(fmt::format("tls_digest_{}", depth), crypto::format_fingerprint(certificate.sha1));
        out.emplace_back(fmt::format("tls_digest_sha256_{}", depth), crypto::format_fingerprint(certificate.sha256));
    }
}

}  // namespace vpn::app
