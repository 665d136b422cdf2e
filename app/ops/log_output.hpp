#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/log.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

/// Where log lines end up. A full disk or a stalled reader costs lines, which are counted and owned up to later, and
/// never stops the tunnel. It opens no file after it is made, so it works in the sandbox. For one thread at a time.
class LogOutput {
public:
    /// Borrows the two descriptors: one for warnings and errors, one for the rest.
    static LogOutput streams(int ordinary, int urgent);
    static LogOutput file(platform::Fd file);
    /// `socket` may be unconnected so far. Lines go out as "name[pid]: text", in the daemon facility.
    static LogOutput syslog(platform::Fd socket, std::string name);

    void write(log::Level level, std::string_view text);

    bool timestamps = false;

private:
    bool put(log::Level level, std::string_view text);
    bool put_to_stream(int fd, std::string_view line);
    bool put_to_syslog(log::Level level, std::string_view text);
    [[nodiscard]] bool has_room(int fd) const;

    platform::Fd owned_;
    int ordinary_ = -1;
    int urgent_ = -1;
    std::string syslog_name_;
    std::uint64_t lost_ = 0;
    bool mid_line_ = false;
};

/// Connects, or connects again, a Unix datagram socket to the system's log service.
bool connect_to_syslog(int socket);

}  // namespace vpn::app
