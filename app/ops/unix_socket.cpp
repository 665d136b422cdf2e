#include "app/ops/unix_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include "platform/files.hpp"

namespace vpn::app {

platform::Fd open_unix_socket(int type) {
    platform::Fd socket{::socket(AF_UNIX, type | SOCK_CLOEXEC, 0)};
    if (!socket) throw platform::os_error("open a Unix socket");
    return socket;
}

bool connect_unix(int socket, std::string_view path) {
    sockaddr_un address{AF_UNIX};
    if (path.size() >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    path.copy(address.sun_path, path.size());
    if (path.starts_with('@')) address.sun_path[0] = '\0';
    const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
    return ::connect(socket, reinterpret_cast<const sockaddr*>(&address), size) == 0;
}

}  // namespace vpn::app
