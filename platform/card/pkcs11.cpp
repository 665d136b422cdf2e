#include "platform/card/pkcs11.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "platform/clock.hpp"

#ifdef VPN_HAVE_PKCS11
#include <p11-kit/p11-kit.h>
#include <p11-kit/uri.h>

namespace vpn::platform {
namespace {

/// It is a module too: one that stands for all those that are registered with it.
constexpr const char* p11_kit_library = "libp11-kit.so.0";
constexpr std::string_view list_cards = "`vpn --show-pkcs11-ids` lists what there is";

template <typename Function>
Function* library_function(const std::string& library, const char* name, std::string_view fix) {
    void* handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* function = handle != nullptr ? ::dlsym(handle, name) : nullptr;
    if (function == nullptr) throw Error{fmt::format("cannot load '{}': {}", library, ::dlerror()), fix};
    return reinterpret_cast<Function*>(function);
}

#define P11_KIT(name) library_function<decltype(p11_kit_##name)>(p11_kit_library, "p11_kit_" #name, "install p11-kit")

void require_ok(CK_RV result, std::string_view action) {
    if (result == CKR_OK) return;
    throw Error{fmt::format("cannot {}: {} (0x{:x})", action, to_lower(P11_KIT(strerror)(result)), result),
                "check the card and its reader"};
}

/// Some modules end these with a NUL, though they should be filled with spaces.
template <std::size_t size>
std::string tidy_field(CK_UTF8CHAR (&field)[size]) {
    std::fill(std::find(field, field + size, 0), field + size, ' ');
    const std::string_view text = text_of(field);
    return std::string{text.substr(0, text.find_last_not_of(' ') + 1)};
}

class Uri {
public:
    explicit Uri(const std::string& text) {
        if (uri_ && P11_KIT(uri_parse)(text.c_str(), P11_KIT_URI_FOR_ANY, uri_.get()) == P11_KIT_URI_OK &&
            P11_KIT(uri_any_unrecognized)(uri_.get()) == 0) {
            return;
        }
        throw Error{fmt::format("'{}' is not a PKCS#11 URI", text), list_cards};
    }

    [[nodiscard]] bool names(const CK_TOKEN_INFO& card) const {
        return P11_KIT(uri_match_token_info)(uri_.get(), &card) == 1;
    }

    /// Without the class, as a key and its certificate may share one URI.
    [[nodiscard]] std::vector<CK_ATTRIBUTE> attributes() const {
        std::vector<CK_ATTRIBUTE> all;
        for (const CK_ATTRIBUTE_TYPE type : {CKA_ID, CKA_LABEL}) {
            if (const CK_ATTRIBUTE* found = P11_KIT(uri_get_attribute)(uri_.get(), type)) all.push_back(*found);
        }
        return all;
    }

private:
    std::unique_ptr<P11KitUri, void (*)(P11KitUri*)> uri_{P11_KIT(uri_new)(), P11_KIT(uri_free)};
};

/// A session with one card, which ends with its module.
struct Card {
    CK_FUNCTION_LIST* module;
    CK_SLOT_ID slot;
    CK_TOKEN_INFO info{};
    std::array<std::string, 4> names;
    CK_SESSION_HANDLE session = CK_INVALID_HANDLE;

    [[nodiscard]] const std::string& label() const { return names.back(); }

    [[nodiscard]] std::vector<CK_OBJECT_HANDLE> find(CK_OBJECT_CLASS kind, std::vector<CK_ATTRIBUTE> wanted) const {
        wanted.push_back({CKA_CLASS, &kind, sizeof kind});
        require_ok(module->C_FindObjectsInit(session, wanted.data(), wanted.size()), "search the card");
        std::vector<CK_OBJECT_HANDLE> objects;
        CK_OBJECT_HANDLE object = 0;
        for (CK_ULONG found = 0; module->C_FindObjects(session, &object, 1, &found) == CKR_OK && found == 1;) {
            objects.push_back(object);
        }
        module->C_FindObjectsFinal(session);
        return objects;
    }

    /// Those that have the same id as `other`.
    [[nodiscard]] std::vector<CK_OBJECT_HANDLE> find_beside(CK_OBJECT_CLASS kind, CK_OBJECT_HANDLE other) const {
        Buffer id = read(other, CKA_ID);
        return find(kind, {{CKA_ID, id.data(), id.size()}});
    }

    /// Empty if the object has no such attribute.
    [[nodiscard]] Buffer read(CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type) const {
        CK_ATTRIBUTE attribute{type, nullptr, 0};
        if (module->C_GetAttributeValue(session, object, &attribute, 1) != CKR_OK) return {};
        Buffer content(attribute.ulValueLen);
        attribute.pValue = content.data();
        require_ok(module->C_GetAttributeValue(session, object, &attribute, 1), "read from the card");
        return content;
    }

    /// With no PIN, the reader's keypad takes one. False if the PIN is wrong.
    [[nodiscard]] bool log_in(CK_USER_TYPE as, std::optional<Buffer> pin) const {
        const CK_RV result = module->C_Login(session, as, pin ? pin->data() : nullptr, pin ? pin->size() : 0);
        if (result == CKR_PIN_INCORRECT || result == CKR_PIN_INVALID || result == CKR_PIN_LEN_RANGE) return false;
        if (result != CKR_USER_ALREADY_LOGGED_IN) require_ok(result, fmt::format("log in to the card '{}'", label()));
        return true;
    }

    [[nodiscard]] bool offers(CK_MECHANISM_TYPE type) const {
        CK_ULONG number = 0;
        require_ok(module->C_GetMechanismList(slot, nullptr, &number), "ask what the card can do");
        std::vector<CK_MECHANISM_TYPE> types(number);
        require_ok(module->C_GetMechanismList(slot, types.data(), &number), "ask what the card can do");
        return std::ranges::count(types, type) > 0;
    }
};

class Modules {
public:
    explicit Modules(const std::vector<std::string>& paths) {
        for (const std::string& path : paths) load(path);
        if (paths.empty()) load(p11_kit_library);
    }

    /// Those that are in their readers, and have been set up.
    [[nodiscard]] std::vector<Card> cards() const {
        std::vector<Card> all;
        for (const auto& module : modules_) {
            CK_ULONG number = 0;
            require_ok(module->C_GetSlotList(CK_TRUE, nullptr, &number), "list the cards");
            std::vector<CK_SLOT_ID> slots(number);
            if (number > 0) require_ok(module->C_GetSlotList(CK_TRUE, slots.data(), &number), "list the cards");
            slots.resize(number);
            for (const CK_SLOT_ID slot : slots) {
                Card card{module.get(), slot};
                if (module->C_GetTokenInfo(slot, &card.info) != CKR_OK ||
                    module->C_OpenSession(slot, CKF_SERIAL_SESSION, nullptr, nullptr, &card.session) != CKR_OK) {
                    continue;
                }
                card.names = {tidy_field(card.info.manufacturerID), tidy_field(card.info.model),
                              tidy_field(card.info.serialNumber), tidy_field(card.info.label)};
                all.push_back(card);
            }
        }
        return all;
    }

private:
    struct Finalize {
        void operator()(CK_FUNCTION_LIST* module) const { module->C_Finalize(nullptr); }
    };

    void load(const std::string& path) {
        const auto list = library_function<decltype(C_GetFunctionList)>(
            path, "C_GetFunctionList", "install the card's PKCS#11 module, and name it in pkcs11-providers");
        CK_FUNCTION_LIST* module = nullptr;
        CK_RV result = list(&module);
        if (result == CKR_OK) result = module->C_Initialize(nullptr);
        if (result == CKR_CRYPTOKI_ALREADY_INITIALIZED) return;  // it is named twice
        require_ok(result, fmt::format("start the module '{}'", path));
        modules_.emplace_back(module);
    }

    std::vector<std::unique_ptr<CK_FUNCTION_LIST, Finalize>> modules_;
};

/// It never guesses, since one card's PIN could lock another.
Card card_named(const Modules& modules, const std::string& text) {
    const Uri uri{text};
    std::vector<Card> cards = modules.cards();
    std::erase_if(cards, [&](const Card& card) { return !uri.names(card.info); });
    if (cards.size() == 1) return cards.front();
    if (cards.empty()) throw Error{fmt::format("the card with '{}' is not there", text), "insert it"};
    std::erase_if(cards, [&](const Card& card) { return card.find(CKO_CERTIFICATE, uri.attributes()).empty(); });
    if (cards.size() == 1) return cards.front();
    throw Error{fmt::format("'{}' could be on several cards", text), "add token=LABEL or serial=NUMBER to it"};
}

CK_RSA_PKCS_PSS_PARAMS pss_parameters(const SignatureRequest& request) {
    const CK_ULONG salt = request.digest.size();
    if (request.hash == "SHA512") return {CKM_SHA512, CKG_MGF1_SHA512, salt};
    if (request.hash == "SHA384") return {CKM_SHA384, CKG_MGF1_SHA384, salt};
    return {CKM_SHA256, CKG_MGF1_SHA256, salt};
}

class OpenCard {
public:
    OpenCard(const CardSettings& settings, FailureKind& failure)
        : settings_{settings},
          failure_{failure},
          modules_{settings.modules},
          card_{card_named(modules_, settings.key_uri)} {}

    void log_out() const { card_.module->C_Logout(card_.session); }
    [[nodiscard]] bool has_expired() const { return settings_.pin_life && now() >= opened_ + *settings_.pin_life; }

    CardReply handle(const CardRequest& request) {
        if (!key_) {
            pin_ = request.pin;
            if ((card_.info.flags & CKF_LOGIN_REQUIRED) != 0) {
                if (!pin_ && !uses_pad()) return {{KeyReply::Outcome::needs_pin, {}, card_.label()}};
                if (!log_in(CKU_USER)) return refusal_of_pin();
            }
            key_ = find_key();
            opened_ = now();
            wants_pin_again_ = card_.read(*key_, CKA_ALWAYS_AUTHENTICATE) == Buffer{CK_TRUE};
            if (!wants_pin_again_) pin_.reset();
        }
        return request.signature ? sign(*request.signature) : read_certificates();
    }

private:
    [[nodiscard]] bool log_in(CK_USER_TYPE as) {
        failure_ = KeyReply::Outcome::login_failed;
        const bool is_right = card_.log_in(as, pin_);
        failure_ = KeyReply::Outcome::failed;
        return is_right;
    }

    [[nodiscard]] bool uses_pad() const {
        return settings_.pin_pad && (card_.info.flags & CKF_PROTECTED_AUTHENTICATION_PATH) != 0;
    }

    [[nodiscard]] CardReply refusal_of_pin() const {
        if (pin_) return {{KeyReply::Outcome::wrong_pin, {}, card_.label()}};
        return {{.text = fmt::format("the card '{}' has refused the PIN from its keypad", card_.label())}};
    }

    [[nodiscard]] CK_OBJECT_HANDLE find_key() const {
        const Uri uri{settings_.key_uri};
        std::vector<CK_OBJECT_HANDLE> keys = card_.find(CKO_PRIVATE_KEY, uri.attributes());
        if (keys.empty()) {  // The label may be the certificate's alone.
            const std::vector<CK_OBJECT_HANDLE> certificates = card_.find(CKO_CERTIFICATE, uri.attributes());
            if (certificates.size() == 1) keys = card_.find_beside(CKO_PRIVATE_KEY, certificates.front());
        }
        if (keys.size() == 1) return keys.front();
        throw Error{fmt::format("the card '{}' has {} private key that fits '{}'", card_.label(),
                                keys.empty() ? "no" : "more than one", settings_.key_uri),
                    list_cards};
    }

    [[nodiscard]] CardReply read_certificates() const {
        CardReply done{{KeyReply::Outcome::done}};
        if (!settings_.certificate_uri) return done;
        std::vector<CK_OBJECT_HANDLE> objects;
        if (settings_.certificate_uri->empty()) {
            objects = card_.find_beside(CKO_CERTIFICATE, key_.value());
        } else if (const Uri uri{*settings_.certificate_uri}; uri.names(card_.info)) {
            objects = card_.find(CKO_CERTIFICATE, uri.attributes());
        }
        if (objects.empty())
            throw Error{fmt::format("the card '{}' has no such certificate", card_.label()), list_cards};
        for (const CK_OBJECT_HANDLE object : objects) done.certificates.push_back(card_.read(object, CKA_VALUE));
        return done;
    }

    CardReply sign(const SignatureRequest& request) {
        using Scheme = SignatureRequest::Scheme;
        CK_RSA_PKCS_PSS_PARAMS pss = pss_parameters(request);
        CK_MECHANISM mechanism{request.scheme == Scheme::ecdsa ? CKM_ECDSA : CKM_RSA_PKCS};
        if (request.scheme == Scheme::rsa_pss) mechanism = {CKM_RSA_PKCS_PSS, &pss, sizeof pss};
        Buffer input = request.digest;
        if (request.scheme != Scheme::ecdsa && !card_.offers(mechanism.mechanism)) {
            mechanism = {CKM_RSA_X_509};
            input = request.padded;
        }

        const std::string action = fmt::format("sign with the card '{}'", card_.label());
        require_ok(card_.module->C_SignInit(card_.session, &mechanism, key_.value()), action);
        if (wants_pin_again_ && !log_in(CKU_CONTEXT_SPECIFIC)) return refusal_of_pin();
        Buffer signature(2048);  // RSA with 16,384 bits
        CK_ULONG size = signature.size();
        require_ok(card_.module->C_Sign(card_.session, input.data(), input.size(), signature.data(), &size), action);
        signature.resize(size);
        return {{KeyReply::Outcome::done, std::move(signature)}};
    }

    const CardSettings& settings_;
    FailureKind& failure_;
    Modules modules_;
    Card card_;
    std::optional<Buffer> pin_;
    std::optional<CK_OBJECT_HANDLE> key_;
    bool wants_pin_again_ = false;  ///< at each signature
    Instant opened_;
};

struct KeyOnCard {
    const CardSettings& settings;
    FailureKind& failure;
    std::shared_ptr<OpenCard> open;

    CardReply operator()(const CardRequest& request) {
        if (request.logs_out) {
            if (open) std::exchange(open, nullptr)->log_out();
            return {{KeyReply::Outcome::done}};
        }
        if (open && open->has_expired()) open.reset();
        const bool was_open = open != nullptr;
        try {
            if (!open) open = std::make_shared<OpenCard>(settings, failure);
            CardReply answer = open->handle(request);
            if (answer.reply.outcome != KeyReply::Outcome::done) open.reset();
            return answer;
        } catch (const Error& error) {
            open.reset();
            const KeyReply::Outcome outcome = failure.exchange(KeyReply::Outcome::failed);
            // The card may have been out since the last request, and be back.
            return was_open ? (*this)(request) : CardReply{{outcome, {}, error.what()}};
        }
    }
};

}  // namespace

void require_pkcs11() {}

CardKey card_key(const CardSettings& settings, FailureKind& failure) {
    return KeyOnCard{settings, failure};
}

std::vector<CardCertificate> list_card_certificates(const std::vector<std::string>& modules,
                                                    std::string (*pin_for)(const std::string& card)) {
    std::vector<CardCertificate> all;
    const Modules loaded{modules};
    for (const Card& card : loaded.cards()) {
        if (pin_for != nullptr && (card.info.flags & CKF_LOGIN_REQUIRED) != 0) {
            const Buffer pin = to_buffer(bytes_of(pin_for(card.label())));
            if (!pin.empty() && !card.log_in(CKU_USER, pin)) {
                throw Error{fmt::format("the PIN for the card '{}' is wrong", card.label()), "a few wrong ones lock it",
                            ExitCode::auth_failed};
            }
        }
        for (const CK_OBJECT_HANDLE object : card.find(CKO_CERTIFICATE, {})) {
            all.push_back({card.names, std::string{text_of(card.read(object, CKA_ID))}, card.read(object, CKA_VALUE)});
        }
    }
    return all;
}

#else

namespace vpn::platform {

void require_pkcs11() {
    throw Error{"this build cannot use PKCS#11", "install libp11-kit-dev, and build it again with VPN_WITH_PKCS11",
                ExitCode::bad_config};
}

CardKey card_key(const CardSettings& /*settings*/, FailureKind& /*failure*/) {
    require_pkcs11();
    return {};
}

std::vector<CardCertificate> list_card_certificates(const std::vector<std::string>& /*modules*/,
                                                    std::string (* /*pin_for*/)(const std::string&)) {
    require_pkcs11();
    return {};
}

#endif

}  // namespace vpn::platform
