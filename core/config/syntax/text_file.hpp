#pragma once

#include <string_view>

#include "crypto/secret.hpp"

namespace vpn {

/// A text file, however it was saved, as UTF-8 with \n line ends and no byte-order mark.
crypto::SecretText decode_text(std::string_view raw);

/// The same for PEM and key files, which also lose the blanks around each line and any that a web page added.
/// Binary files (DER, PKCS#12) come back as they are.
crypto::SecretText decode_key_file(std::string_view raw);

}  // namespace vpn
