#ifdef VPN_HAVE_IPSEC_MB

#include <intel-ipsec-mb.h>
#include <link.h>
#include <sys/mman.h>

#include "crypto/stages/aead_stage.hpp"

namespace vpn::crypto {
namespace {

struct GcmRoutines {
    aes_gcm_pre_t prepare;
    aes_gcm_enc_dec_t seal;
    aes_gcm_enc_dec_t open;
};

struct ChaChaRoutines {
    chacha_poly_init_t start;
    chacha_poly_enc_dec_update_t seal;
    chacha_poly_enc_dec_update_t open;
    chacha_poly_finalize_t finish;
};

/// The library's choice of code for this processor. These routines keep no state, so any thread may call them.
struct IpsecMbRoutines {
    IMB_ARCH architecture = IMB_ARCH_NONE;
    bool has_vaes = false;
    GcmRoutines gcm128{};
    GcmRoutines gcm192{};
    GcmRoutines gcm256{};
    ChaChaRoutines chacha{};
};

/// The library tests all its algorithms when it starts, which leaves 3 MiB of code resident that we never run again.
/// The kernel maps back in whatever is needed.
void evict_ipsec_mb_code() {
    const auto evict = [](dl_phdr_info* object, std::size_t /*size*/, void* /*context*/) {
        if (std::string_view{object->dlpi_name}.find("libIPSec_MB") == std::string_view::npos) return 0;
        for (const auto& segment : std::span{object->dlpi_phdr, object->dlpi_phnum}) {
            if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
            madvise(reinterpret_cast<void*>(object->dlpi_addr + segment.p_vaddr), segment.p_memsz, MADV_DONTNEED);
        }
        return 1;
    };
    dl_iterate_phdr(evict, nullptr);
}

IpsecMbRoutines start_ipsec_mb() {
    IpsecMbRoutines found;
    if (!__builtin_cpu_supports("aes") || !__builtin_cpu_supports("pclmul")) return found;
    // The manager is large and serves only the job interface, so it goes once its table has been read.
    const std::unique_ptr<IMB_MGR, decltype(&free_mb_mgr)> manager{alloc_mb_mgr(0), free_mb_mgr};
    if (!manager) return found;
    init_mb_mgr_auto(manager.get(), &found.architecture);
    if (imb_get_errno(manager.get()) != 0) return {};
    constexpr std::uint64_t vaes = IMB_FEATURE_VAES | IMB_FEATURE_VPCLMULQDQ;
    found.has_vaes = (manager->features & vaes) == vaes;
    found.gcm128 = {manager->gcm128_pre, manager->gcm128_enc, manager->gcm128_dec};
    found.gcm192 = {manager->gcm192_pre, manager->gcm192_enc, manager->gcm192_dec};
    found.gcm256 = {manager->gcm256_pre, manager->gcm256_enc, manager->gcm256_dec};
    found.chacha = {manager->chacha20_poly1305_init, manager->chacha20_poly1305_enc_update,
                    manager->chacha20_poly1305_dec_update, manager->chacha20_poly1305_finalize};
    evict_ipsec_mb_code();
    return found;
}

const IpsecMbRoutines& ipsec_mb() {
    static const IpsecMbRoutines routines = start_ipsec_mb();
    return routines;
}

using AeadTag = std::array<std::uint8_t, aead_tag_size>;

/// Two words, and no branch on what they hold.
bool equal_tags(const AeadTag& computed, Bytes given) {
    return ((load64(computed.data()) ^ load64(given.data())) | (load64(&computed[8]) ^ load64(&given[8]))) == 0;
}

class IpsecMbGcm {
public:
    IpsecMbGcm(const Cipher& cipher, Bytes key, Direction direction) {
        const IpsecMbRoutines& all = ipsec_mb();
        const GcmRoutines& gcm = cipher.key_size == 16 ? all.gcm128 : cipher.key_size == 24 ? all.gcm192 : all.gcm256;
        gcm.prepare(key.first(cipher.key_size).data(), &key_);
        routine_ = direction == Direction::seal ? gcm.seal : gcm.open;
    }
    ~IpsecMbGcm() { wipe(&key_, sizeof key_); }
    IpsecMbGcm(const IpsecMbGcm&) = delete;
    IpsecMbGcm& operator=(const IpsecMbGcm&) = delete;

    void seal(const AeadMessage& message) const { run(message, message.tag.data()); }
    [[nodiscard]] bool open(const AeadMessage& message) const {
        AeadTag tag;
        run(message, tag.data());
        return equal_tags(tag, message.tag);
    }

private:
    void run(const AeadMessage& message, std::uint8_t* tag) const {
        gcm_context_data context;
        routine_(&key_, &context, message.text.data(), message.text.data(), message.text.size(), message.nonce.data(),
                 message.additional.data(), message.additional.size(), tag, aead_tag_size);
    }

    alignas(64) gcm_key_data key_{};
    aes_gcm_enc_dec_t routine_;
};

class IpsecMbChaCha {
public:
    IpsecMbChaCha(const Cipher& cipher, Bytes key, Direction /*direction*/) {
        Writer{key_}.bytes(key.first(cipher.key_size));
    }

    void seal(const AeadMessage& message) const { run(routines_.seal, message, message.tag.data()); }
    [[nodiscard]] bool open(const AeadMessage& message) const {
        AeadTag tag;
        run(routines_.open, message, tag.data());
        return equal_tags(tag, message.tag);
    }

private:
    void run(chacha_poly_enc_dec_update_t update, const AeadMessage& message, std::uint8_t* tag) const {
        chacha20_poly1305_context_data context;
        routines_.start(key_.data(), &context, message.nonce.data(), message.additional.data(),
                        message.additional.size());
        update(key_.data(), &context, message.text.data(), message.text.data(), message.text.size());
        routines_.finish(&context, tag, aead_tag_size);
    }

    SecretBuffer key_;
    ChaChaRoutines routines_ = ipsec_mb().chacha;
};

bool ipsec_mb_runs(const Cipher& cipher) {
    // Its Poly1305 uses vectors only with AVX-512, where OpenSSL's always does.
    if (cipher.mode == CipherMode::chacha20_poly1305) return ipsec_mb().architecture >= IMB_ARCH_AVX512;
    return cipher.mode == CipherMode::gcm && cipher.name.starts_with("AES-") && ipsec_mb().architecture >= IMB_ARCH_SSE;
}

std::string_view ipsec_mb_instructions() {
    if (ipsec_mb().architecture >= IMB_ARCH_AVX512) return ipsec_mb().has_vaes ? "AVX-512 and VAES" : "AVX-512";
    if (ipsec_mb().architecture == IMB_ARCH_AVX2) return "AVX2";
    return ipsec_mb().architecture == IMB_ARCH_SSE ? "SSE" : "AVX";
}

}  // namespace

extern const StageKind ipsec_mb_stage{
    .library = "Intel IPsec-MB",
    .runs = ipsec_mb_runs,
    .layout = aead_layout,
    .make = [](const Suite& suite, KeySlot keys, Direction direction) -> std::unique_ptr<Stage> {
        if (suite.cipher.mode == CipherMode::gcm)
            return std::make_unique<AeadStage<IpsecMbGcm>>(suite, keys, direction);
        return std::make_unique<AeadStage<IpsecMbChaCha>>(suite, keys, direction);
    },
    .instructions = ipsec_mb_instructions,
};

}  // namespace vpn::crypto

#endif
