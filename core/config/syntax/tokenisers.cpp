#include "core/config/syntax/tokenisers.hpp"

#include "core/base/format.hpp"
#include "core/config/syntax/text_file.hpp"

namespace vpn {
namespace {

constexpr std::string_view word_separators = " \t\r\n\v\f";

class WordSplitter {
public:
    WordSplitter(std::string_view line, bool repair) : rest_{line}, repair_{repair} {}

    PastedWords run() && {
        while (skip_to_word()) result_.words.push_back(word());
        return std::move(result_);
    }

private:
    /// False at the end of the line or at a comment.
    bool skip_to_word() {
        while (take_separator() || take_odd(invisible_size)) {
        }
        return !rest_.empty() && rest_.front() != '#' && rest_.front() != ';';
    }

    std::string word() {
        if (take('"')) return quoted('"', nullptr);
        if (take('\'')) return quoted('\'', nullptr);
        if (take_odd(curly_double_quote_size)) return quoted('"', curly_double_quote_size);
        if (take_odd(curly_single_quote_size)) return quoted('\'', curly_single_quote_size);
        std::string text;
        while (!rest_.empty() && !take_separator()) {
            if (!take_odd(invisible_size)) text += take_escaped();
        }
        return text;
    }

    using Matcher = std::size_t (*)(std::string_view);

    /// A curly quote closes only what a curly quote opened: within plain quotes it is text.
    std::string quoted(char quote, Matcher curly) {
        std::string text;
        while (!take(quote) && (curly == nullptr || !take_odd(curly))) {
            if (rest_.empty()) throw Error{"a quote is not closed", std::string{"add the closing "} + quote};
            text += quote == '"' ? take_escaped() : take_any();
        }
        return text;
    }

    char take_escaped() {
        if (!take('\\')) return take_any();
        if (rest_.empty() || std::string_view{"\\\" \t"}.find(rest_.front()) == std::string_view::npos) {
            throw Error{"a backslash may only stand before a backslash, a double quote or a space",
                        R"(write \\ for a backslash, and / in paths)"};
        }
        return take_any();
    }

    char take_any() {
        const char next = rest_.front();
        rest_.remove_prefix(1);
        return next;
    }

    bool take(char wanted) {
        if (!rest_.starts_with(wanted)) return false;
        rest_.remove_prefix(1);
        return true;
    }

    bool take_separator() {
        if (rest_.empty() || word_separators.find(rest_.front()) == std::string_view::npos) {
            return take_odd(odd_space_size);
        }
        rest_.remove_prefix(1);
        return true;
    }

    bool take_odd(Matcher size_of) {
        const std::size_t size = repair_ ? size_of(rest_) : 0;
        rest_.remove_prefix(size);
        result_.repaired = result_.repaired || size > 0;
        return size > 0;
    }

    std::string_view rest_;
    bool repair_;
    PastedWords result_;
};

Directive directive_from(std::vector<std::string> words, std::string origin) {
    Directive directive{.name = std::move(words.front()), .origin = std::move(origin)};
    if (directive.name.size() > 2 && directive.name.starts_with("--")) directive.name.erase(0, 2);
    words.erase(words.begin());
    directive.args = std::move(words);
    return directive;
}

/// The place of a line that could not be split, with its first word if that is safe to show.
std::string place_of_line(const std::string& origin, std::string_view line) {
    const std::string_view name = trim(line).substr(0, trim(line).find_first_of(" \t"));
    return looks_like_directive_name(name) ? fmt::format("{}: {}", origin, name) : origin;
}

std::string_view without_indentation(std::string_view line) {
    while (true) {
        const bool plain = line.starts_with(' ') || line.starts_with('\t');
        const std::size_t size = plain ? 1 : odd_space_size(line) + invisible_size(line);
        if (size == 0) return line;
        line.remove_prefix(size);
    }
}

}  // namespace

std::vector<std::string> split_words(std::string_view line) {
    return WordSplitter{line, false}.run().words;
}

PastedWords split_pasted_words(std::string_view line) {
    return WordSplitter{line, true}.run();
}

std::string quote_word(std::string_view word) {
    if (!word.empty() && word.find_first_of(" \t\v\f\"'\\#;") == std::string_view::npos) return std::string{word};
    std::string quoted = "\"";
    for (const char c : word) {
        if (c == '"' || c == '\\') quoted += '\\';
        quoted += c;
    }
    return quoted + '"';
}

bool looks_like_directive_name(std::string_view word) {
    constexpr std::size_t longest_name = 40;
    constexpr std::size_t shortest_key_line = 12;
    const bool hex = word.size() >= shortest_key_line && word.find_first_not_of("0123456789abcdef") == word.npos;
    return !word.empty() && word.size() <= longest_name && is_made_of(word, "-_") && word == to_lower(word) && !hex;
}

std::vector<Directive> tokenise_flags(std::span<const std::string> arguments) {
    std::vector<Directive> directives;
    for (const std::string& argument : arguments) {
        if (has_control_character(argument)) {
            throw ConfigError{directives.empty() ? "the command line" : directives.back().where(),
                              "an argument holds a control character", "was the script saved with CRLF line ends?"};
        }
        if (argument.size() > 2 && argument.starts_with("--")) {
            const auto [name, value] = cut(std::string_view{argument}.substr(2), '=');
            directives.push_back({.name = std::string{name}});
            if (name.size() + 2 < argument.size()) directives.back().args.emplace_back(value);
        } else if (!directives.empty()) {
            directives.back().args.push_back(argument);
        } else if (argument.starts_with('-')) {
            throw ConfigError{printable(argument), "flags start with two dashes", "see vpn --help"};
        } else {
            directives.push_back({.name = "config", .args = {argument}});
        }
    }
    return directives;
}

std::optional<Directive> tokenise_pushed(std::string_view option) {
    const std::string origin = "pushed by the server";
    if (option.size() > max_line_size || has_control_character(option)) {
        throw ConfigError{origin, "an option is too long or holds a control character", ""};
    }
    std::vector<std::string> words = blaming(place_of_line(origin, option), [&] { return split_words(option); });
    if (words.empty()) return std::nullopt;
    return directive_from(std::move(words), origin);
}

FileTokeniser::FileTokeniser(std::string_view text, std::string file, int lines_before)
    : rest_{text}, file_{std::move(file)}, line_{lines_before} {}

std::optional<Directive> FileTokeniser::next() {
    while (!rest_.empty()) {
        std::vector<std::string> words = words_of(take_line());
        if (words.empty()) continue;
        directive_line_ = line_;
        if (words.front().starts_with("-----")) {
            throw ConfigError{
                origin(), "a key or certificate stands where a directive should",
                "name its file with a directive such as `secret` or `ca`, or put it between <ca> and </ca>"};
        }
        Directive directive = directive_from(std::move(words), origin());
        if (!directive.name.starts_with('<')) return directive;

        const bool closes = directive.name.starts_with("</");
        if (closes || !directive.name.ends_with('>') || !directive.args.empty()) {
            throw ConfigError{origin(), closes ? "this tag closes a block that is not open" : "this tag is malformed",
                              "a block is <name>, its text and </name>, each tag alone on its line"};
        }
        directive.name = directive.name.substr(1, directive.name.size() - 2);
        directive.args = {std::string{inline_marker}};
        directive.block = take_block(directive);
        return directive;
    }
    return std::nullopt;
}

std::string_view FileTokeniser::take_line() {
    const auto [line, rest] = cut(rest_, '\n');
    rest_ = rest;
    ++line_;
    return line;
}

std::vector<std::string> FileTokeniser::words_of(std::string_view line) {
    if (line.size() > max_line_size) {
        throw ConfigError{origin(), fmt::format("the line is longer than {} KiB", max_line_size >> 10),
                          "is this a configuration file?"};
    }
    PastedWords split = blaming(place_of_line(origin(), line), [&] { return split_pasted_words(line); });
    if (std::ranges::any_of(split.words, has_control_character)) {
        throw ConfigError{origin(), "the line holds a control character", "is this a text file, in UTF-8 or UTF-16?"};
    }
    if (split.repaired && first_repair_.empty()) first_repair_ = origin();
    return std::move(split.words);
}

crypto::SecretText FileTokeniser::take_block(const Directive& opening) {
    const std::string closing = "</" + opening.name + ">";
    crypto::SecretText text;
    while (!rest_.empty()) {
        const std::string_view from_line = without_indentation(rest_);
        const std::string_view line = without_indentation(take_line());
        // Joining files that lack a final newline leaves the tag beside other text.
        const std::size_t tag = line.starts_with('#') || line.starts_with(';') ? line.npos : line.find(closing);
        if (tag != 0) text.append(line.substr(0, tag)).push_back('\n');
        if (tag != line.npos) {
            rest_ = from_line.substr(tag + closing.size());
            --line_;
            return text;
        }
    }
    throw ConfigError{place_of_line(opening.origin, opening.name), "the block is never closed",
                      "its end may have been lost in copying: it must end with its closing tag"};
}

std::string FileTokeniser::origin() const {
    return fmt::format("{}:{}", file_, line_);
}

}  // namespace vpn
