#pragma once

#include <string_view>

#include "crypto/secret.hpp"

namespace vpn {

/// A text file, however it was saved, as UTF-8 with \n line ends and no byte-order mark.
crypto::SecretText decode_text(std::string_view raw);

/// The same for PEM and key files, which also lose the blanks around each line and any that a web page added.
/// Binary files (DER, PKCS#12) come back as they are.
crypto::SecretText decode_key_file(std::string_view raw);

// The characters that web pages and word processors put in place of plain ones.

/// Each gives the size in bytes of such a character at the start of the text, or 0.
std::size_t odd_space_size(std::string_view text);
std::size_t invisible_size(std::string_view text);
std::size_t curly_double_quote_size(std::string_view text);
std::size_t curly_single_quote_size(std::string_view text);

/// The text with plain spaces for the odd ones, and without the invisible characters.
crypto::SecretText with_plain_blanks(std::string_view text);

}  // namespace vpn
