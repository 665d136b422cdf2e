#include "core/config/ca_folder.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn {
namespace {

bool is_name_hash(std::string_view text) {
    return text.size() == 8 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

std::vector<std::string> authority_files(const std::string& folder, const std::vector<std::string>& names) {
    std::vector<std::string> paths;
    for (const std::string& first : names) {
        const auto [hash, ending] = cut(first, '.');
        if (!is_name_hash(hash) || ending != "0") continue;
        for (int number = 0; std::ranges::binary_search(names, fmt::format("{}.{}", hash, number)); ++number) {
            paths.push_back(fmt::format("{}/{}.{}", folder, hash, number));
        }
    }
    return paths;
}

std::vector<std::string> revocation_files(const std::string& folder, const std::vector<std::string>& names) {
    std::vector<std::string> paths;
    for (const std::string& name : names) {
        const auto [hash, ending] = cut(name, '.');
        if (is_name_hash(hash) && ending.starts_with('r') && parse_number<unsigned>(ending.substr(1))) {
            paths.push_back(fmt::format("{}/{}", folder, name));
        }
    }
    return paths;
}

}  // namespace vpn
