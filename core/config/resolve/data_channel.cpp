#include "core/base/format.hpp"
#include "core/config/resolve/resolve.hpp"
#include "crypto/stages/stage.hpp"

namespace vpn::options {
namespace {

void resolve_negotiated_ciphers(Draft& draft) {
    DataConfig& data = draft.config.data;
    const bool list_given = !data.ciphers.empty();
    // With a shared key there are no old profiles to humour: `cipher` means that cipher.
    const bool only_own = draft.config.mode == Mode::psk && !draft.cipher.empty();
    if (!list_given && !only_own) data.ciphers.assign(default_ciphers.begin(), default_ciphers.end());

    data.cipher = draft.fallback_cipher;
    if (draft.cipher.empty()) return;
    if (std::ranges::count(data.ciphers, draft.cipher) == 0) {
        if (list_given && draft.config.role == Role::server && !draft.always_offers_cipher) {
            draft.note("cipher",
                       fmt::format("ignored: a server keeps to its data-ciphers, and {} is not there", draft.cipher));
            return;
        }
        data.ciphers.push_back(draft.cipher);
    }
    if (data.cipher.empty()) data.cipher = draft.cipher;
}

void warn_of_cipher(Draft& draft, const std::string& name) {
    const std::string_view directive = name == draft.cipher ? "cipher"
                                       : name == draft.fallback_cipher
                                           ? "data-ciphers-fallback"
                                           : draft.first_given({"data-ciphers", "ncp-ciphers"});
    const crypto::Cipher cipher = crypto::Cipher::find(name).value_or(crypto::Cipher{});
    const bool authenticated = cipher.is_aead() || draft.config.data.digest != "none";
    if (cipher.mode == crypto::CipherMode::none) {
        draft.warn(
            directive,
            authenticated
                ? "with none, traffic is authenticated but not encrypted: anyone on the path can read it"
                : "with cipher none and auth none, traffic is NOT PROTECTED: anyone on the path can read and forge it");
    } else if (!authenticated) {
        draft.warn("auth", "with none, traffic is not authenticated: anyone on the path can alter it");
    }
    if (cipher.has_small_blocks()) {
        draft.warn(directive,
                   fmt::format("{} is weak: its 64-bit blocks leak plaintext after some gigabytes; move to AES", name));
    }
}

void check_key_size(Draft& draft) {
    const std::string& name = draft.cipher;
    const bool variable = name.starts_with("BF-") || name.starts_with("CAST5-") || name.starts_with("RC");
    const auto cipher = crypto::Cipher::find(name);
    if (variable && cipher && std::cmp_not_equal(draft.key_bits, cipher->key_size * 8)) {
        throw draft.error("keysize",
                          fmt::format("not supported: {} has only {}-bit keys here", name, cipher->key_size * 8),
                          "move both ends to AES-256-GCM");
    }
    draft.note("keysize", "ignored: the cipher fixes the size of its key");
}

}  // namespace

void check_framing(Draft& draft) {
    const DataConfig& data = draft.config.data;
    if (data.framing != Framing::lzo && data.framing != Framing::lz4 && data.framing != Framing::lz4_v2) return;
    const std::string_view directive = draft.given("compress") ? "compress" : "comp-lzo";
    if (data.allow_compression == AllowCompression::no) {
        throw draft.error(directive, "this compresses, which `allow-compression no` forbids", "remove one of the two");
    }
    if (data.framing == Framing::lzo && !lzo_available()) {
        throw draft.error(directive, "this vpn was built without LZO",
                          "rebuild it with liblzo2, or stop using LZO at both ends");
    }
    if (data.allow_compression == AllowCompression::yes) {
        draft.warn(directive,
                   "compressing before encrypting lets an eavesdropper work out secrets from packet sizes; "
                   "remove `allow-compression yes` unless you need it");
    } else {
        draft.note(directive, "packets from the peer are decompressed, but ours are sent as they are");
    }
}

void resolve_data_channel(Draft& draft) {
    DataConfig& data = draft.config.data;
    if (draft.config.mode == Mode::static_key) {
        data.cipher = draft.cipher.empty() ? draft.fallback_cipher : draft.cipher;
        data.ciphers.clear();
    } else {
        resolve_negotiated_ciphers(draft);
    }
    for (const std::string& name : data.ciphers) warn_of_cipher(draft, name);
    if (!data.cipher.empty()) warn_of_cipher(draft, data.cipher);
    if (draft.given("keysize")) check_key_size(draft);

    if (!draft.given("allow-compression")) data.allow_compression = AllowCompression::receive;
    if (data.migrate_compression && draft.config.role != Role::server) {
        throw draft.error("compress", "migrate is for a server of many clients", "remove it");
    }
    check_framing(draft);
}

}  // namespace vpn::options
