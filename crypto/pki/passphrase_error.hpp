#pragma once

#include "crypto/input_file.hpp"

namespace vpn::crypto {

/// The private key or PKCS#12 file is encrypted, and the passphrase is missing or wrong.
class PassphraseError : public ConfigError {
public:
    PassphraseError(const InputFile& file, bool was_given)
        : ConfigError{was_given ? file.error("does not open with this passphrase", "check it and try again")
                                : file.error("is encrypted", "type its passphrase when asked, or use 'askpass FILE'")},
          was_given_{was_given} {}

    /// False: ask for one. True: the one given is wrong.
    [[nodiscard]] bool was_given() const { return was_given_; }

private:
    bool was_given_;
};

}  // namespace vpn::crypto
