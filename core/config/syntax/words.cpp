#include "core/config/syntax/words.hpp"

#include "core/base/error.hpp"
#include "core/config/syntax/pasted_text.hpp"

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

}  // namespace vpn
