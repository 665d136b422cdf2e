#include "crypto/stages/aead_stage.hpp"

namespace vpn::crypto {
namespace {

class OpenSslAead {
public:
    OpenSslAead(const Cipher& cipher, Bytes key, Direction direction) : cipher_{cipher, key, direction} {}

    void seal(const AeadMessage& message) {
        run(message);
        cipher_.finish_sealing(message.tag);
    }
    bool open(const AeadMessage& message) {
        run(message);
        return cipher_.finish_opening(message.tag);
    }

private:
    void run(const AeadMessage& message) {
        cipher_.restart(message.nonce.data());
        cipher_.authenticate(message.additional);
        cipher_.apply(message.text);
    }

    EvpCipher cipher_;
};

}  // namespace

extern const StageKind openssl_aead_stage{
    .library = "OpenSSL",
    .runs = [](const Cipher& cipher) { return cipher.is_aead(); },
    .layout = aead_layout,
    .make = [](const Suite& suite, KeySlot keys, Direction direction) -> std::unique_ptr<Stage> {
        return std::make_unique<AeadStage<OpenSslAead>>(suite, keys, direction);
    },
};

}  // namespace vpn::crypto
