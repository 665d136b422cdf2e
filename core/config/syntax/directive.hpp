#pragma once

#include <initializer_list>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/base/time.hpp"
#include "crypto/secret.hpp"

namespace vpn {

/// What stands in place of a file's name when an inline block holds the file.
inline constexpr std::string_view inline_marker = "[inline]";

/// One setting, from a file, the command line or a push.
/// The readers of its arguments throw a ConfigError that names the place and the value.
struct Directive {
    std::string name;
    std::vector<std::string> args;
    std::string origin;                       ///< "work.ovpn:12"; empty for a flag
    std::optional<crypto::SecretText> block;  ///< the text between <name> and </name>

    /// "work.ovpn:12: remote" or "--remote".
    [[nodiscard]] std::string where() const;
    [[nodiscard]] ConfigError error(std::string_view problem, std::string_view fix) const;
    /// Reads as: "work.ovpn:12: port: 'x' is not a port; give a number from 1 to 65535".
    [[nodiscard]] ConfigError bad_value(std::size_t index, std::string_view problem, std::string_view fix) const;
    /// Throws if a list that has `size` of these `things` may take no more.
    void require_room(std::size_t size, std::size_t most, std::string_view things, std::string_view fix) const;

    [[nodiscard]] bool has(std::size_t index) const { return index < args.size(); }
    /// False also for the word "default", which holds a place.
    [[nodiscard]] bool sets(std::size_t index) const {
        return has(index) && !args[index].empty() && args[index] != "default";
    }
    [[nodiscard]] const std::string& text(std::size_t index) const;

    template <typename Number = int>
    [[nodiscard]] Number number(std::size_t index, std::type_identity_t<Number> least = 0,
                                std::type_identity_t<Number> most = std::numeric_limits<Number>::max()) const {
        return static_cast<Number>(
            unsigned_number(index, static_cast<std::uint64_t>(least), static_cast<std::uint64_t>(most)));
    }
    [[nodiscard]] Seconds seconds(std::size_t index, int least = 0) const { return Seconds{number(index, least)}; }
    [[nodiscard]] std::uint16_t port(std::size_t index, std::uint16_t least = 1) const;
    [[nodiscard]] IpAddress address(std::size_t index, std::optional<Family> family = std::nullopt) const;
    /// An IPv4 netmask, as its prefix length.
    [[nodiscard]] int netmask(std::size_t index) const;
    /// "ADDRESS[/BITS]".
    [[nodiscard]] Network ipv6_network(std::size_t index, int default_prefix) const;
    /// A host's name or address, without the brackets that IPv6 ones are often given in.
    [[nodiscard]] std::string host(std::size_t index) const;

    /// The position of the argument among the words, in any letter case.
    [[nodiscard]] std::size_t one_of(std::size_t index, const std::vector<std::string>& words) const;
    /// Whether the argument is there; if it is, it must be this word.
    [[nodiscard]] bool keyword(std::size_t index, const std::string& word) const;
    template <typename Value>
    [[nodiscard]] Value choice(std::size_t index, std::initializer_list<std::pair<const char*, Value>> values) const {
        std::vector<std::string> words;
        for (const auto& value : values) words.emplace_back(value.first);
        return values.begin()[one_of(index, words)].second;
    }

private:
    [[nodiscard]] std::uint64_t unsigned_number(std::size_t index, std::uint64_t least, std::uint64_t most) const;
};

/// Runs the step, and makes any Error of it a ConfigError at that place. A lack of privilege keeps its exit code.
template <typename Step>
auto blaming(std::string_view where, const Step& step) try {
    return step();
} catch (const Error& error) {
    if (error.code() != ExitCode::no_privilege) throw ConfigError{where, error.what(), ""};
    throw Error{std::string{where} + ": " + error.what(), "", error.code()};
}

bool has_control_character(std::string_view text);
/// The text in quotes for a message: printable, and cut short if it is long.
std::string in_quotes(std::string_view text);

/// The candidate that the word is most likely a misspelling of, whatever the letter case.
std::optional<std::string> nearest_word(std::string_view word, std::span<const std::string> candidates);

}  // namespace vpn
