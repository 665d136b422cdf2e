#include "crypto/stages/stage.hpp"

namespace vpn::crypto {

// Each is defined in the file of its name.
extern const StageKind ipsec_mb_stage;
extern const StageKind openssl_aead_stage;
extern const StageKind cbc_stage;
extern const StageKind feedback_stage;
extern const StageKind plain_stage;

std::vector<const StageKind*> stage_kinds(const Cipher& cipher) {
    std::vector<const StageKind*> kinds{
#ifdef VPN_HAVE_IPSEC_MB
        &ipsec_mb_stage,
#endif
        &openssl_aead_stage, &cbc_stage, &feedback_stage, &plain_stage,
    };
    std::erase_if(kinds, [&](const StageKind* kind) { return !kind->runs(cipher); });
    return kinds;
}

Layout layout_of(const Suite& suite) {
    return stage_kinds(suite.cipher).front()->layout(suite);
}

std::unique_ptr<Stage> make_stage(const Suite& suite, KeySlot keys, Direction direction) {
    return stage_kinds(suite.cipher).front()->make(suite, keys, direction);
}

std::string_view library_for(const Cipher& cipher) {
    return stage_kinds(cipher).front()->library;
}

std::string implementation_of(const Cipher& cipher) {
    const StageKind& kind = *stage_kinds(cipher).front();
    std::string text{kind.library};
    if (kind.instructions != nullptr) text.append(" with ").append(kind.instructions());
    return text;
}

}  // namespace vpn::crypto
