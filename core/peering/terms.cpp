#include "core/peering/terms.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/control/session.hpp"
#include "core/packet/headers.hpp"
#include "core/peering/options_string.hpp"
#include "crypto/stages/stage.hpp"

namespace vpn {
namespace {

/// Point-to-point peers that have no exporter use this id.
constexpr std::uint32_t fixed_p2p_peer_id = 0x76706e;

/// The first of `preferred` that `other` has too, in our spelling; empty if there is none.
std::string first_shared_cipher(const std::vector<std::string>& preferred, const std::vector<std::string>& other) {
    for (const std::string& name : preferred) {
        const auto same = [&](const std::string& candidate) { return equal_ignoring_case(name, candidate); };
        if (std::none_of(other.begin(), other.end(), same)) continue;
        if (const auto cipher = crypto::Cipher::find(name)) return cipher->name;
    }
    return {};
}

/// A peer with no IV_CIPHERS can also use the cipher of its own configuration.
std::vector<std::string> offered_ciphers(const Offer& peer) {
    std::vector<std::string> ciphers = peer.info.ciphers();
    const std::string configured = cipher_in_options(peer.options);
    if (peer.info.get("IV_CIPHERS").empty() && !configured.empty()) ciphers.push_back(configured);
    return ciphers;
}

void take_offered_features(Terms& terms, const PeerInfo& peer) {
    const auto cipher = crypto::Cipher::find(terms.cipher);
    terms.key_exporter = peer.offers(Feature::key_exporter);
    terms.control_exit = peer.offers(Feature::control_exit);
    terms.dynamic_tls_crypt = peer.offers(Feature::dynamic_tls_crypt);
    terms.epoch_format = peer.offers(Feature::epoch_format) && cipher && cipher->is_aead();
    terms.line_reports = peer.number(line_variable) >= 1 && terms.control_exit;
}

}  // namespace

Terms choose_terms(const std::vector<std::string>& ciphers, std::string_view fallback, const Offer& client) {
    const std::vector<std::string> offered = offered_ciphers(client);
    Terms terms{.cipher = offered.empty() ? std::string{fallback} : first_shared_cipher(ciphers, offered)};
    take_offered_features(terms, client.info);
    // These travel in `protocol-flags`, which a client that lacks cc-exit may not understand.
    terms.dynamic_tls_crypt = terms.dynamic_tls_crypt && terms.control_exit;
    terms.epoch_format = terms.epoch_format && terms.control_exit;
    return terms;
}

Terms pushed_terms(const Config& with_push, const Offer& server) {
    Terms terms = with_push.pushed;
    if (!terms.cipher.empty()) return terms;
    const std::string announced = cipher_in_options(server.options);
    const bool is_fallback = announced.empty() || equal_ignoring_case(announced, with_push.data.cipher);
    terms.cipher = is_fallback ? with_push.data.cipher : first_shared_cipher(with_push.data.ciphers, {announced});
    return terms;
}

Terms p2p_terms(const Config& config, const Offer& peer) {
    const std::vector<std::string> theirs = peer.info.ciphers();
    Terms terms{.cipher = config.is_tls_server() ? first_shared_cipher(config.data.ciphers, theirs)
                                                 : first_shared_cipher(theirs, config.data.ciphers)};
    if (terms.cipher.empty()) terms.cipher = config.data.cipher;
    if (peer.info.offers(Feature::p2p_negotiation)) take_offered_features(terms, peer.info);
    return terms;
}

std::optional<std::uint32_t> p2p_peer_id(const Terms& terms, const Offer& peer, const Session& session) {
    if (!peer.info.offers(Feature::p2p_negotiation) || !peer.info.offers(Feature::data_v2)) return std::nullopt;
    return terms.key_exporter ? session.exported_peer_id() : fixed_p2p_peer_id;
}

std::string explain_no_shared_cipher(const std::vector<std::string>& ours, const Offer& peer) {
    const std::vector<std::string> theirs = offered_ciphers(peer);
    return fmt::format("no shared cipher: the peer offers {} and we allow {}; add one to data-ciphers",
                       theirs.empty() ? "no list" : join(theirs, ":"), join(ours, ":"));
}

PeerOptions peer_options_for(const Config& config, const Terms& terms, UnixTime now) {
    return {
        .format = config.mode == Mode::static_key ? WireFormat::static_key : WireFormat::tls,
        .cipher = terms.cipher,
        .digest = config.data.digest,
        .peer_id = terms.peer_id,
        .epoch_format = terms.epoch_format,
        .start_time = now,
        .framing = config.data.framing,
        .compress = config.data.allow_compression == AllowCompression::yes,
        .fragment = config.link.fragment,
        .mssfix = config.link.mssfix,
        // A server may raise its client's in mid-session.
        .mtu = config.role == Role::client ? max_ip_packet : static_cast<std::size_t>(config.link.tun_mtu),
        .client_nat = config.routing.client_nat,
        .may_float = config.link.may_float || !config.dials(),
        .check_source = config.role == Role::server,
        .allow_recursive_routing = config.routing.allow_recursive_routing,
        .pass_tos = config.data.pass_tos,
        .line_reports = terms.line_reports,
        .line = config.data.line,
        .rekey_bytes = config.tls.renegotiate_bytes,
        .rekey_packets = config.tls.renegotiate_packets,
    };
}

}  // namespace vpn
