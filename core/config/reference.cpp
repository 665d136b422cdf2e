#include "core/config/reference.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/table/table.hpp"

namespace vpn {
namespace {

using options::Option;
using options::Subject;
using options::Tier;

constexpr std::string_view reference_preface = R"(# Directives

<!-- Made from the option table by `vpn --help markdown`. -->

Every directive works as a line of a file (`remote host 1194`) and as a flag (`--remote host 1194`).
`vpn --help NAME` describes one. [Moving from OpenVPN](from-openvpn.md) has the syntax, and [Limits](limits.md) the limits.

The last column tells where else a directive may stand, what it needs, and how it reloads:

| Mark | Meaning |
| --- | --- |
| inline | as a block, between `<name>` and `</name>` |
| block | in a `<connection>` block |
| push | in a server's push |
| ccd | in a `client-config-dir` file or the output of `client-connect` |
| only | nowhere else |
| certificates | not with `secret` |
| server | only on a server of many clients |
| new | OpenVPN does not have it |
| live | `vpn reload` changes it on a running server; with neither this mark nor the next, a change takes SIGHUP |
| newcomers | likewise, but clients that are connected keep what they have |
| fixed | only a new process changes it |
)";

std::string usage_of(const Option& option) {
    return fmt::format("{}{}{}", option.name, option.usage.empty() ? "" : " ", option.usage);
}

std::string marks_of(const Option& option) {
    constexpr std::array<std::pair<options::Traits, const char*>, 10> names{{
        {options::holds_file, "inline"},
        {options::in_block, "block"},
        {options::in_push, "push"},
        {options::in_client_file, "ccd"},
        {options::needs_certificates, "certificates"},
        {options::needs_server, "server"},
        {options::is_extension, "new"},
        {options::live, "live"},
        {options::new_clients, "newcomers"},
        {options::per_process, "fixed"},
    }};
    std::vector<std::string> marks;
    for (const auto& [trait, name] : names) {
        if ((option.traits & trait) != 0) marks.emplace_back(name);
    }
    return join(marks, ", ") + ((option.traits & options::in_main) == 0 ? " only" : "");
}

std::string table_cell(std::string_view text) {
    std::string cell;
    for (const char c : text) cell += c == '|' ? "\\|" : std::string(1, c);
    return cell;
}

std::string supported_table(const Subject& subject) {
    std::string table = "| Directive | Meaning | Marks |\n| --- | --- | --- |\n";
    for (const Option& option : subject.options) {
        table += fmt::format("| `{}` | {} | {} |\n", table_cell(usage_of(option)), table_cell(option.help),
                             marks_of(option));
    }
    return table;
}

std::string unsupported_table(const Subject& subject) {
    std::string table = "| Directives | Why |\n| --- | --- |\n";
    for (const Option& option : subject.options) {
        std::vector<std::string> names;
        for (const std::string_view name : split(option.name, ' ')) names.push_back(fmt::format("`{}`", name));
        table += fmt::format("| {} | {} |\n", join(names, ", "), table_cell(option.help));
    }
    return table;
}

std::string indented_paragraph(std::string_view text) {
    constexpr std::size_t width = 80;
    constexpr std::string_view indent = "     ";
    std::string paragraph;
    std::string line{indent};
    for (const std::string_view word : split(text, ' ')) {
        if (line.size() + word.size() >= width) paragraph += std::exchange(line, indent) + '\n';
        line += fmt::format(" {}", word);
    }
    return paragraph + line + '\n';
}

std::string description_of(const Option& option) {
    const bool is_flag = (option.traits & options::in_main) != 0;
    return fmt::format("  {}{}\n{}", is_flag ? "--" : "", usage_of(option), indented_paragraph(option.help));
}

bool is_supported(const Subject& subject) {
    return subject.options.front().tier == Tier::supported;
}

}  // namespace

std::string describe_directive(std::string_view name) {
    const Option* option = options::find_option(name);
    if (option == nullptr) throw options::unknown_directive({.name = std::string{name}});
    if (option->tier == Tier::supported) return description_of(*option);
    const std::string_view verdict = option->tier == Tier::refused ? "Refused" : "Accepted and ignored";
    return fmt::format("  --{}\n{}", name, indented_paragraph(fmt::format("{}: {}.", verdict, option->help)));
}

std::string describe_directives() {
    std::string text;
    for (const Subject& subject : options::subjects()) {
        if (!is_supported(subject)) continue;
        text += fmt::format("{}{}\n", text.empty() ? "" : "\n", subject.title);
        for (const Option& option : subject.options) text += description_of(option);
    }
    return text;
}

std::string list_flags() {
    std::string text;
    for (const Subject& subject : options::subjects()) {
        for (const Option& option : subject.options) {
            if ((option.traits & options::in_main) != 0) text += fmt::format("--{}\n", option.name);
        }
    }
    return text;
}

std::string directive_reference() {
    std::string page{reference_preface};
    for (const Subject& subject : options::subjects()) {
        page += fmt::format("\n## {}\n\n{}", subject.title,
                            is_supported(subject) ? supported_table(subject) : unsupported_table(subject));
    }
    return page;
}

}  // namespace vpn
