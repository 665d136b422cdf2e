#pragma once

#include <string_view>

#include "crypto/secret.hpp"

/// The characters that web pages and word processors put in place of plain ones.
namespace vpn {

/// Each gives the size in bytes of such a character at the start of the text, or 0.
std::size_t odd_space_size(std::string_view text);
std::size_t invisible_size(std::string_view text);
std::size_t curly_double_quote_size(std::string_view text);
std::size_t curly_single_quote_size(std::string_view text);

/// The text with plain spaces for the odd ones, and without the invisible characters.
crypto::SecretText with_plain_blanks(std::string_view text);

}  // namespace vpn
