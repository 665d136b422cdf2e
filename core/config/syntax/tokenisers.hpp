#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/syntax/directive.hpp"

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

// The three ways in which directives are written. All throw ConfigError.

inline constexpr std::size_t max_line_size = std::size_t{64} << 10;

/// A first argument without dashes is read as `--config ARGUMENT`.
std::vector<Directive> tokenise_flags(std::span<const std::string> arguments);

/// Nothing for an option that is blank or a comment.
std::optional<Directive> tokenise_pushed(std::string_view option);

/// Goes through the decoded text of a file, which must outlive it.
class FileTokeniser {
public:
    /// `lines_before` is for text that was cut out of a larger file.
    FileTokeniser(std::string_view text, std::string file, int lines_before = 0);

    std::optional<Directive> next();
    /// The line on which the latest directive started.
    [[nodiscard]] int line() const { return directive_line_; }
    /// The first place where characters from a web page had to be repaired; empty if there is none.
    [[nodiscard]] const std::string& first_repair() const { return first_repair_; }

private:
    std::string_view take_line();
    std::vector<std::string> words_of(std::string_view line);
    crypto::SecretText take_block(const Directive& opening);
    [[nodiscard]] std::string origin() const;

    std::string_view rest_;
    std::string file_;
    int line_;
    int directive_line_ = 0;
    std::string first_repair_;
};

/// Whether an unknown word may be shown in a message, or might be a stray line of a key.
bool looks_like_directive_name(std::string_view word);

}  // namespace vpn
