#include "core/config/tunnel_name.hpp"

#include "core/config/syntax/directive.hpp"

namespace vpn {

std::string tunnel_name_for(std::string_view text) {
    constexpr std::size_t longest = 32;
    std::string name{text.substr(0, longest)};
    for (char& letter : name) {
        const bool is_first = &letter == name.data();
        if (!is_made_of({&letter, 1}, is_first ? "" : "-.")) letter = '_';
    }
    return name;
}

std::string tunnel_name_for_file(std::string_view path) {
    path.remove_prefix(path.rfind('/') + 1);
    path = path.substr(0, path.rfind('.'));
    return path != "stdin" ? tunnel_name_for(path) : "";
}

bool means_tunnel(std::string_view word, std::string_view name) {
    const bool is_file = word.ends_with(".ovpn") || word.ends_with(".conf");
    return tunnel_name_for(word) == name || (is_file && tunnel_name_for_file(word) == name);
}

}  // namespace vpn
