#include "crypto/stages/aead_stage.hpp"

namespace vpn::crypto {

extern const StageKind openssl_aead_stage{
    .library = "OpenSSL",
    .runs = [](const Cipher& cipher) { return cipher.is_aead(); },
    .layout = aead_layout,
    .make = new_stage<AeadStage<EvpCipher>>,
};

}  // namespace vpn::crypto
