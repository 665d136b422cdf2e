#include "platform/runtime_directory.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include <cstdlib>

#include "core/base/format.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

/// The kernel reuses a namespace's inode number at once, but never its cookie (Linux 5.14).
std::uint64_t network_namespace_id() {
    constexpr int netns_cookie_option = 71;
    const Fd probe{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    std::uint64_t cookie = 0;
    socklen_t size = sizeof cookie;
    if (::getsockopt(probe.get(), SOL_SOCKET, netns_cookie_option, &cookie, &size) == 0) return cookie;
    struct stat status {};
    return ::stat("/proc/self/ns/net", &status) == 0 ? status.st_ino : 0;
}

/// In order of preference.
std::vector<std::string> runtime_roots() {
    if (const char* chosen = ::secure_getenv("VPN_RUNTIME_DIR"); chosen && *chosen) return {absolute_path(chosen)};
    // Root of a user namespace does not own /run, and sudo may pass on the session of another user.
    const auto is_trusted = [](const char* folder) {
        struct stat status {};
        return ::stat(folder, &status) == 0 && (status.st_uid == 0 || status.st_uid == ::geteuid());
    };
    std::vector<std::string> roots;
    if (::geteuid() == 0 && is_trusted("/run")) roots.emplace_back("/run/vpn");
    const char* session = ::secure_getenv("XDG_RUNTIME_DIR");
    if (session && *session == '/' && is_trusted(session)) roots.push_back(std::string{session} + "/vpn");
    for (const char* shared : {"/tmp", "/dev/shm"}) roots.push_back(fmt::format("{}/vpn-{}", shared, ::geteuid()));
    roots.erase(std::unique(roots.begin(), roots.end()), roots.end());
    return roots;
}

std::string runtime_directory_in(const std::string& root) {
    return fmt::format("{}/net{}", root, network_namespace_id());
}

/// False if it does not exist. Others may write to a sticky parent, where they cannot replace what is ours.
bool require_own_folder(const std::string& path, bool is_parent) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0) {
        if (errno == ENOENT || errno == ENOTDIR) return false;
        throw os_error("use " + path);
    }
    const bool others_can_write = (status.st_mode & (is_parent ? S_IWOTH : S_IWOTH | S_IWGRP)) != 0;
    const bool is_guarded = !others_can_write || (is_parent && (status.st_mode & S_ISVTX) != 0);
    if (!S_ISDIR(status.st_mode) || (status.st_uid != ::geteuid() && status.st_uid != 0) || !is_guarded) {
        throw Error{fmt::format("cannot use {}: it is not a folder that only this user controls", path),
                    "remove it, or name another in VPN_RUNTIME_DIR"};
    }
    return true;
}

bool require_own_directory(const std::string& path) {
    return require_own_folder(folder_of(path), true) && require_own_folder(path, false);
}

}  // namespace

std::string runtime_directory() {
    const std::vector<std::string> roots = runtime_roots();
    const auto writable = std::ranges::find_if(roots, [](const std::string& root) {
        return ::access(root.c_str(), W_OK) == 0 || ::access(folder_of(root).c_str(), W_OK) == 0;
    });
    return runtime_directory_in(writable != roots.end() ? *writable : roots.front());
}

std::optional<std::string> find_runtime_directory() {
    std::string path = runtime_directory();
    if (!require_own_directory(path)) return std::nullopt;
    return path;
}

std::vector<std::string> find_runtime_directories() {
    std::vector<std::string> found;
    for (const std::string& root : runtime_roots()) {
        const std::string path = runtime_directory_in(root);
        try {
            if (require_own_directory(path)) found.push_back(path);
        } catch (const Error&) {
            // Or anybody could break every command by taking a name in /tmp that we have no need of.
            if (path == runtime_directory()) throw;
        }
    }
    return found;
}

std::string make_runtime_directory() {
    std::string path = runtime_directory();
    try {
        make_directories(folder_of(path), 0700);
    } catch (const Error& error) {
        throw Error{error.what(), "or name another in VPN_RUNTIME_DIR", error.code()};
    }
    require_own_folder(folder_of(path), true);
    make_directories(path, 0700);
    require_own_folder(path, false);
    return path;
}

}  // namespace vpn::platform
