#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/config/config.hpp"

namespace vpn {

/// A reader need not deliver more than one byte past this.
inline constexpr std::size_t max_input_file_size = std::size_t{16} << 20;

/// How loading reaches files. The functions take an absolute path and throw Error, naming it, when they fail.
struct FileReader {
    std::string working_directory;
    /// For `--config stdin` the path is "/dev/stdin".
    std::function<crypto::SecretText(const std::string& path)> read;
    /// The sorted names of the files in a folder, for `capath`.
    std::function<std::vector<std::string>(const std::string& path)> list;
    /// With this, loading may return a Config that is fit only for finding more faults.
    FaultHandler on_fault;
    /// Where the site is whose server.conf this is, with a final slash. Unset or empty, it is the path's own folder.
    std::function<std::string(const std::string& path)> find_site;
};

/// Reads the flags (without the program's name) and every file that they lead to. Throws ConfigError.
Config load_config(std::span<const std::string> arguments, const FileReader& files);

/// For --mktun and --rmtun, which need no keys: only `device` is resolved, and the rest is as it was written.
Config load_device_config(std::span<const std::string> arguments, const FileReader& files);

/// For --test-crypto: only `data` is resolved, and a `cipher` stands alone in its list.
Config load_cipher_config(std::span<const std::string> arguments, const FileReader& files);

}  // namespace vpn
