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

std::string runtime_root() {
    if (const char* chosen = ::secure_getenv("VPN_RUNTIME_DIR"); chosen && *chosen) return absolute_path(chosen);
    // Root of a user namespace does not own /run.
    struct stat run {};
    if (::geteuid() == 0 && ::stat("/run", &run) == 0 && run.st_uid == 0) return "/run/vpn";
    const char* session = ::secure_getenv("XDG_RUNTIME_DIR");
    if (session && *session == '/' && ::access(session, W_OK) == 0) return std::string{session} + "/vpn";
    return fmt::format("/tmp/vpn-{}", ::geteuid());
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

}  // namespace

std::string runtime_directory() {
    return fmt::format("{}/net{}", runtime_root(), network_namespace_id());
}

std::optional<std::string> find_runtime_directory() {
    std::string path = runtime_directory();
    if (!require_own_folder(folder_of(path), true) || !require_own_folder(path, false)) return std::nullopt;
    return path;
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
