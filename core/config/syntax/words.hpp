#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vpn {

/// Splits a line as OpenVPN does: on blanks, with "...", '...', backslashes and comments.
/// Throws Error for bad quoting; its message never quotes the line, which may hold a password.
std::vector<std::string> split_words(std::string_view line);

struct PastedWords {
    std::vector<std::string> words;
    bool repaired = false;
};

/// The same for a line that may come from a web page: odd and invisible spaces and curly quotes are read as meant.
PastedWords split_pasted_words(std::string_view line);

/// The word in a form that split_words() reads back as it is. It must hold no line break.
std::string quote_word(std::string_view word);

}  // namespace vpn
