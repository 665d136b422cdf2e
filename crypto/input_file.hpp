#pragma once

#include <string>
#include <string_view>

#include "core/base/error.hpp"
#include "crypto/secret.hpp"

namespace vpn::crypto {

/// A file that somebody else has read: this layer opens none, so it keeps working inside the sandbox.
struct InputFile {
    std::string where;  ///< what asked for it, for errors: "office.conf:12: ca"
    std::string path;   ///< empty for an inline block
    SecretText content;

    /// "'ca.crt'" or "the inline block".
    [[nodiscard]] std::string name() const { return path.empty() ? "the inline block" : "'" + path + "'"; }
    /// Reads as: "office.conf:12: ca: 'ca.crt' holds no certificate; ...".
    [[nodiscard]] ConfigError error(std::string_view problem, std::string_view fix) const {
        return {where, name() + " " + std::string{problem}, fix};
    }
};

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
