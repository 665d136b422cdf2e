#include "tests/unit/support/config_files.hpp"

#include "core/base/error.hpp"
#include "core/config/syntax/tokenisers.hpp"

namespace vpn::test {

Config config_from_flags(std::string_view flags, const Files& files, const FaultHandler& on_fault) {
    Files by_path;
    for (const auto& [path, content] : files) by_path[path.starts_with('/') ? path : "/work/" + path] = content;

    const auto read = [&](const std::string& path) {
        if (by_path.contains(path)) return crypto::SecretText{std::string_view{by_path[path]}};
        if (path.starts_with("/work/keys/")) return crypto::SecretText{std::string_view{path}};
        throw Error{"cannot open '" + path + "'", ""};
    };
    const auto list = [&](const std::string& folder) {
        std::vector<std::string> names;
        for (const auto& [path, content] : by_path) {
            if (path.starts_with(folder + '/')) names.push_back(path.substr(folder.size() + 1));
        }
        return names;
    };
    return load_config(split_words(flags), {"/work", read, list, on_fault});
}

Config config_from_text(std::string_view text, Files files, const FaultHandler& on_fault) {
    files["test.conf"] = text;
    return config_from_flags("test.conf", files, on_fault);
}

}  // namespace vpn::test
