#include "app/tunnel/card.hpp"

#include <unistd.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "core/config/syntax/directive.hpp"
#include "crypto/pki/authority.hpp"
#include "crypto/tls/signature_job.hpp"

namespace vpn::app {
namespace {

const ExternalKeyConfig* key_on_card(const Config& config) {
    const std::optional<ExternalKeyConfig>& key = config.tls.external_key;
    return key && !key->front_end ? &*key : nullptr;
}

/// A card may keep the certificates from before a renewal.
std::string latest_certificate(const std::vector<Buffer>& certificates) {
    const auto expiry = [](const Buffer& der) {
        const crypto::SecretText pem{crypto::certificate_to_pem(der)};
        return crypto::describe_certificates({"the card", "its certificate", pem}).front().not_after;
    };
    return crypto::certificate_to_pem(*std::ranges::max_element(certificates, {}, expiry));
}

}  // namespace

void check_card_modules(const Config& config) {
    const ExternalKeyConfig* key = key_on_card(config);
    if (key == nullptr) return;
    const std::string& where = config.tls.settings.external_key.value().where;
    blaming(where, [] { platform::require_pkcs11(); });
    for (const std::string& module : key->modules) {
        if (!module.starts_with('/') || ::access(module.c_str(), F_OK) == 0 || errno == EACCES) continue;
        throw ConfigError{where, fmt::format("its module '{}' does not exist", module),
                          "install the card's PKCS#11 module, and name it in pkcs11-providers"};
    }
}

std::unique_ptr<platform::CardProcess> start_card_process(const Config& config) {
    const ExternalKeyConfig* key = key_on_card(config);
    if (key == nullptr) return nullptr;
    platform::CardSettings settings{key->modules, key->uri, std::nullopt, key->pin_life, key->pin_pad};
    if (key->gives_certificate) settings.certificate_uri = key->certificate;
    // Half, so that the handshake is still there to hear what went wrong.
    return std::make_unique<platform::CardProcess>(settings, Duration{config.tls.handshake_window} / 2);
}

void CardLine::ask(const effect::UseKey& order, std::function<void(KeyReply)> done) {
    platform::CardRequest request{.signature = order.signature, .logs_out = order.logs_out};
    if (order.pin) request.pin = to_buffer(bytes_of(*order.pin));
    process_.send(request);
    asked_.push_back({order.signature && order.signature->scheme == SignatureRequest::Scheme::ecdsa, std::move(done)});
}

Watch::Next CardLine::read_reply() {
    std::optional<platform::CardReply> answer = process_.receive();
    if (!answer || asked_.empty()) return Watch::Next::wait;
    const Asked asked = std::move(asked_.front());
    asked_.pop_front();
    KeyReply& reply = answer->reply;
    if (!answer->certificates.empty()) reply.data = to_buffer(bytes_of(latest_certificate(answer->certificates)));
    if (asked.is_ecdsa && !reply.data.empty()) reply.data = crypto::encode_ecdsa_signature(reply.data);
    asked.done(std::move(reply));
    return Watch::Next::wait;
}

}  // namespace vpn::app
