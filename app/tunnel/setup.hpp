#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/config/load.hpp"
#include "platform/helper/protocol.hpp"

namespace vpn::platform {
class Host;
}

namespace vpn::app {

/// Adds a warning if other users can read it.
void check_secret_file(Config& config, const std::string& path);

/// Reads files with this process's own rights.
FileReader local_files();
/// Reads the files that the helper's policy names, which still works after privilege is gone. Links cannot be followed
/// by then, so a site stays where it was found at the start.
FileReader helper_files(platform::Host& host, std::string working_directory, const std::string& site);

/// Where a tunnel's configuration comes from, each time that it is read.
struct ConfigSource {
    std::vector<std::string> arguments;
    std::function<void(Config&)> adjust;

    /// Also settles whether DNS is ours to set or a script's. Throws ConfigError.
    [[nodiscard]] Config load(const FileReader& files) const;
    /// Also checks the scripts and folders that it names, which takes a process outside the sandbox. Starting and
    /// `--check` do so themselves, and the helper does at each reload.
    [[nodiscard]] Config load_and_check(const FileReader& files) const;
};

/// The least that the helper must allow for this configuration to run, in either role.
platform::Policy policy_for(const Config& config);

}  // namespace vpn::app
