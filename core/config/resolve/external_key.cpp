#include "core/base/format.hpp"
#include "core/config/card_id.hpp"
#include "core/config/resolve/resolve.hpp"

namespace vpn::options {
namespace {

/// URIs are shown in messages, so none may hold a PIN.
std::string checked_card_uri(const Draft& draft, std::string_view directive, const std::string& uri) {
    for (const std::string_view part : split(uri, ';')) {
        // Up to the last '=', in case attributes are joined by something else.
        const std::string names = to_lower(part.substr(0, part.rfind('=')));
        if (names.find("pin") == std::string::npos && part.find('?') == std::string_view::npos) continue;
        throw draft.error(directive, "the URI may name neither a PIN nor a module",
                          "use `askpass FILE` and pkcs11-providers for those");
    }
    return uri;
}

std::string uri_of_card_id(const Draft& draft) {
    if (is_card_uri(draft.card_id)) return checked_card_uri(draft, "pkcs11-id", draft.card_id);
    if (const auto id = CardId::parse(draft.card_id)) return id->uri();
    throw draft.error("pkcs11-id", "that is neither a serialized id nor a pkcs11: URI",
                      "copy one from `vpn --show-pkcs11-ids`, in single quotes");
}

void resolve_card(Draft& draft, std::string_view directive, ExternalKeyConfig& key) {
    crypto::TlsSettings& tls = draft.config.tls.settings;
    key.uri = directive == "key" ? checked_card_uri(draft, "key", tls.key.value().path) : uri_of_card_id(draft);
    tls.key.reset();
    if (tls.cert && is_card_uri(tls.cert->path)) {
        key.certificate = checked_card_uri(draft, "cert", tls.cert->path);
        tls.cert.reset();
    }
    const bool has_pin = draft.passphrase_file || draft.given("management-query-passwords") || key.pin_pad;
    if (key.pin_life && draft.config.process.daemon && !has_pin) {
        throw draft.error("pkcs11-pin-cache", "a daemon has no terminal on which to ask for the PIN again",
                          "remove it, or add `askpass FILE` or management-query-passwords");
    }
    // A bare name is for the dynamic linker to find.
    for (std::string& module : key.modules) {
        if (module.find('/') != std::string::npos) module = draft.absolute(module);
    }
}

}  // namespace

void resolve_external_key(Draft& draft) {
    crypto::TlsSettings& tls = draft.config.tls.settings;
    const auto refuse_beside = [&](std::string_view name, Draft::Names others) {
        if (const std::string_view other = draft.first_given(others); !other.empty())
            draft.refuse({name}, fmt::format("`{}` is given too", other), "remove one of the two");
    };
    refuse_beside("pkcs11-id", {"cert", "key", "pkcs12", "management-external-key"});
    refuse_beside("management-external-key", {"key", "pkcs12"});
    refuse_beside("management-external-cert", {"cert"});

    ExternalKeyConfig key = std::move(draft.external_key);
    const std::string_view directive = draft.given("pkcs11-id")                ? "pkcs11-id"
                                       : key.front_end                         ? "management-external-key"
                                       : tls.key && is_card_uri(tls.key->path) ? "key"
                                                                               : "";
    if (!key.front_end)
        draft.refuse({"management-external-cert"}, "its private key is missing", "add management-external-key");
    if (tls.cert && is_card_uri(tls.cert->path) && directive != "key") {
        throw draft.error("cert", "it is on a card, and its key is not", "give `key` a pkcs11: URI too");
    }
    if (directive.empty() || key.front_end)
        draft.ignore({"pkcs11-providers", "pkcs11-pin-cache", "pkcs11-protected-authentication"},
                     "there is no pkcs11-id");
    if (directive.empty()) return;

    if (!key.front_end) {
        resolve_card(draft, directive, key);
    } else if (!draft.given("management")) {
        throw draft.error(directive, "there is no management interface", "add `management`");
    } else if (!tls.cert && !draft.given("management-external-cert")) {
        throw draft.error(directive, "its certificate is missing", "add `cert FILE` or management-external-cert");
    }
    key.gives_certificate = !tls.cert;
    tls.external_key = {draft.where(directive), !key.front_end || key.front_end->pss || key.front_end->raw};
    draft.config.tls.external_key = std::move(key);
}

}  // namespace vpn::options
