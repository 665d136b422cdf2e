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

}  // namespace vpn
