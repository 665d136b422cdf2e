#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/base/signature.hpp"
#include "core/base/time.hpp"

/// Cards, through their PKCS#11 modules. A module may block or crash, so a tunnel uses this only in a CardProcess.
namespace vpn::platform {

struct CardSettings {
    std::vector<std::string> modules;  ///< none means those that p11-kit knows
    std::string key_uri;
    std::optional<std::string> certificate_uri;  ///< if one is wanted; empty for those that have the key's id
    std::optional<Duration> pin_life;
    bool pin_pad = false;
};

struct CardRequest {
    std::optional<SignatureRequest> signature;  ///< else it opens the card, and reads the certificates
    std::optional<Buffer> pin;
    bool logs_out = false;  ///< and does nothing else
};

struct CardReply {
    KeyReply reply;                    ///< an ECDSA signature is two numbers of equal length
    std::vector<Buffer> certificates;  ///< DER
};

/// What a failure at this moment would amount to. In shared memory, it outlasts a crash.
using FailureKind = std::atomic<KeyReply::Outcome>;

/// Throws an Error if this build has no PKCS#11.
void require_pkcs11();

/// One private key. It keeps the card open between requests, and after any failure starts again from the modules.
/// A PIN is tried at most once.
using CardKey = std::function<CardReply(const CardRequest&)>;
/// Both arguments must outlive it.
CardKey card_key(const CardSettings& settings, FailureKind& failure);

struct CardCertificate {
    std::array<std::string, 4> card;  ///< manufacturer, model, serial number and label
    std::string id;
    Buffer der;
};

/// Of every card. With `pin_for`, which is given a label, also those that a card shows only after a login.
std::vector<CardCertificate> list_card_certificates(const std::vector<std::string>& modules,
                                                    std::string (*pin_for)(const std::string& card));

}  // namespace vpn::platform
