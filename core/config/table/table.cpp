#include "core/config/table/table.hpp"

#include <unordered_map>

#include "core/base/format.hpp"
#include "core/config/syntax/tokenisers.hpp"

namespace vpn::options {
namespace {

struct OptionIndex {
    std::unordered_map<std::string_view, const Option*> by_name;
    std::vector<std::string> names;

    OptionIndex() {
        for (const Subject& subject : subjects()) {
            for (const Option& option : subject.options) {
                for (const std::string_view name : split(option.name, ' ')) {
                    by_name.emplace(name, &option);
                    if (!name.ends_with('*')) names.emplace_back(name);
                }
            }
        }
    }
};

const OptionIndex& option_index() {
    static const OptionIndex index;
    return index;
}

struct Arity {
    std::size_t least = 0;
    std::size_t most = 0;
};

Arity arity_of(std::string_view usage) {
    Arity arity;
    std::ptrdiff_t depth = 0;
    for (const std::string_view word : split(usage, ' ')) {
        if (depth == 0 && !word.starts_with('[')) ++arity.least;
        ++arity.most;
        depth += std::count(word.begin(), word.end(), '[') - std::count(word.begin(), word.end(), ']');
    }
    if (usage.find("...") != std::string_view::npos) arity.most = std::numeric_limits<std::size_t>::max();
    return arity;
}

void check_arity(const Option& option, const Directive& line) {
    const Arity arity = arity_of(option.usage);
    const std::size_t count = line.args.size();
    if (count >= arity.least && count <= arity.most) return;
    // The surplus is not shown: people do write their password after auth-user-pass.
    throw line.error(count < arity.least ? "an argument is missing" : "there are too many arguments",
                     fmt::format("write {}{}{}{}", line.origin.empty() ? "--" : "", option.name,
                                 option.usage.empty() ? " alone" : " ", option.usage));
}

void check_place(const Option& option, const Directive& line, Place place) {
    const auto allows = [&](Traits trait) { return (option.traits & trait) != 0; };
    switch (place) {
        case Place::main:
            if (allows(in_main)) return;
            if (!allows(in_client_file)) throw line.error("only a server's push may hold this", "remove it");
            throw line.error("this is a setting for one client", "move it to that client's file in client-config-dir");
        case Place::connection_block:
            if (allows(in_block)) return;
            throw line.error("this cannot differ between connections", "move it out of the <connection> block");
        case Place::push:
            if (allows(in_push)) return;
            throw line.error("a server may not set this", "");
        case Place::client_file:
            if (allows(in_client_file)) return;
            throw line.error("this cannot be set for one client",
                             allows(in_push) ? "move it to the server's configuration, or send it with `push`"
                                             : "move it to the server's configuration");
    }
}

void skip_unknown(Draft& draft, const Directive& line, bool optional) {
    if (!optional && !draft.forward_compatible && !draft.ignorable.contains(line.name)) throw unknown_directive(line);
    const bool showable = looks_like_directive_name(line.name);
    const std::string name = showable ? line.name : "?";
    draft.seen[name] = showable ? line.where() : line.origin;
    draft.note(name, "ignored: there is no such directive");
}

}  // namespace

std::span<const Subject> subjects() {
    static const std::array all{
        role_options,         link_options,       proxy_options,       liveness_options,     device_options,
        route_options,        dns_options,        certificate_options, external_key_options, control_channel_options,
        data_channel_options, credential_options, server_options,      client_file_options,  access_options,
        push_options,         script_options,     process_options,     management_options,   ignored_options,
        refused_options,
    };
    return all;
}

const Option* find_option(std::string_view name) {
    const auto& options = option_index().by_name;
    auto found = options.find(name);
    if (found == options.end() && looks_like_directive_name(name))
        found = options.find(fmt::format("{}*", name.substr(0, name.find('-') + 1)));
    return found == options.end() ? nullptr : found->second;
}

ConfigError unknown_directive(const Directive& line) {
    const bool flag = line.origin.empty();
    const std::string_view problem = flag ? "there is no such flag" : "there is no such directive";
    if (const auto nearest = nearest_word(line.name, option_index().names)) {
        const bool showable = flag || looks_like_directive_name(to_lower(line.name));
        return {showable ? printable(line.where()) : line.origin, problem,
                fmt::format("did you mean {}{}?", flag ? "--" : "", *nearest)};
    }
    if (flag) return {printable(line.where()), problem, "vpn --help all lists them"};
    if (!looks_like_directive_name(line.name)) {
        return {line.origin, "this line is not a directive", "remove it, or put # in front of it"};
    }
    return line.error(problem,
                      fmt::format("if it is safe to skip, put `ignore-unknown-option {}` above it", line.name));
}

void separate_profile(std::vector<Directive>& flags) {
    if (std::ranges::count(flags, "config", &Directive::name) > 0) return;
    const auto holder = std::ranges::find_if(flags, [](const Directive& flag) {
        const Option* option = find_option(flag.name);
        if (option == nullptr || flag.args.empty()) return false;
        const bool is_surplus = flag.args.size() > arity_of(option->usage).most;
        return (is_surplus || flag.name == "daemon" || flag.name == "wait") &&
               (flag.args.back().ends_with(".ovpn") || flag.args.back().ends_with(".conf"));
    });
    if (holder == flags.end()) return;
    Directive profile{.name = "config", .args = {holder->args.back()}};
    holder->args.pop_back();
    flags.insert(holder + 1, std::move(profile));
}

bool strip_optional_prefix(Directive& line) {
    if (line.name != "setenv" || line.args.size() < 2 || line.args.front() != "opt") return false;
    line.name = line.args[1];
    line.args.erase(line.args.begin(), line.args.begin() + 2);
    return true;
}

void apply_directive(Draft& draft, const Directive& line, bool optional) {
    const Option* option = find_option(line.name);
    if (option == nullptr) {
        skip_unknown(draft, line, optional);
        return;
    }
    if (option->tier == Tier::refused && option->handler == nullptr) {
        throw line.error(fmt::format("not supported: {}", option->help), "");
    }
    if (option->tier == Tier::supported) check_place(*option, line, draft.place);
    if (line.block && (option->traits & holds_file) == 0) {
        throw line.error("this cannot be an inline block", "write it as one line");
    }
    check_arity(*option, line);

    draft.seen[line.name] = line.where();
    const bool is_ours = draft.place == Place::main || draft.place == Place::connection_block;
    if (is_ours && option->tier == Tier::supported && (option->traits & (live | new_clients)) == 0) {
        crypto::SecretText& record = draft.config.fixed[line.name];
        for (const std::string& argument : line.args) record.append(argument).push_back('\0');
        record.append(line.block.value_or("")).push_back('\n');
    }
    if (option->handler != nullptr) {
        option->handler({line, draft, draft.config});
    } else if (option->tier == Tier::ignored) {
        draft.note(line.name, fmt::format("ignored: {}", option->help));
    }
}

}  // namespace vpn::options
