#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "platform/net/namespaces.hpp"

namespace vpn::app::bench {

/// This program, running as one end of a tunnel in a namespace. A small parent of its own stops it and removes its
/// files when this object or this process goes, however that happens. Make it while there is only one thread.
class TunnelProcess {
public:
    /// `flags` are separated by spaces; --secret is added.
    TunnelProcess(const platform::NetworkNamespace& host, std::string_view flags, std::string_view key_file);
    TunnelProcess(const TunnelProcess&) = delete;
    TunnelProcess& operator=(const TunnelProcess&) = delete;
    ~TunnelProcess();

    /// Waits for a line of its log that contains `text`. Throws Error with its last line if it ends or takes too long.
    void wait_for(std::string_view text);

private:
    platform::Fd lifeline_;
    platform::Fd output_;
    std::string log_;
    pid_t guardian_ = 0;
};

}  // namespace vpn::app::bench
