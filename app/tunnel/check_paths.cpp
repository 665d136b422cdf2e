#include "app/tunnel/check_paths.hpp"

#include <sys/stat.h>

#include <set>

#include "core/base/format.hpp"
#include "core/config/config.hpp"
#include "core/config/script_hooks.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

/// Nothing if we may not look: the helper, which is root, may still get there.
std::optional<mode_t> mode_of_path(const std::string& where, const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) == 0) return status.st_mode;
    if (errno == EACCES) return std::nullopt;
    throw ConfigError{where, fmt::format("cannot find '{}': {}", path, platform::describe_errno(errno)),
                      "check the path"};
}

void check_script(const ScriptCommand& command) {
    const std::string& program = command.words.front();
    const auto mode = mode_of_path(command.where, program);
    if (mode && (!S_ISREG(*mode) || (*mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0)) {
        throw ConfigError{command.where, fmt::format("'{}' is not an executable file", program), "run chmod +x on it"};
    }
}

void check_folder(const std::string& where, const std::string& path) {
    const auto mode = mode_of_path(where, path);
    if (mode && !S_ISDIR(*mode)) throw ConfigError{where, fmt::format("'{}' is not a folder", path), "check the path"};
}

bool is_open_to_others(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & (S_IRGRP | S_IROTH)) != 0;
}

}  // namespace

void check_paths(Config& config, const FaultHandler& on_fault) {
    for (const auto hook : script_hooks) {
        if (const auto& command = config.scripts.*hook) attempt(on_fault, [&] { check_script(*command); });
    }
    for (const auto& folder : config.folders) attempt(on_fault, [&] { check_folder(folder.first, folder.second); });
    for (const std::string& path : std::set(config.secret_files.begin(), config.secret_files.end())) {
        if (is_open_to_others(path))
            config.warnings.push_back(fmt::format("other users can read '{}'; run chmod 600 on it", path));
    }
}

}  // namespace vpn::app
