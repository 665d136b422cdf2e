#pragma once

#include "core/base/time.hpp"
#include "platform/fd.hpp"

namespace vpn::platform {

/// Tells when the way to the server may have changed. Needs no privilege, and never wakes up otherwise.
class NetworkWatcher {
public:
    struct Changes {
        bool network = false;  ///< an address or a route came or went. They come in bursts
        bool resumed = false;  ///< the machine has been asleep
    };

    NetworkWatcher();

    /// Becomes readable when read() has something to look at. It stays the watcher's own.
    [[nodiscard]] int fd() const { return poller_.get(); }
    /// Never blocks. All may be false.
    Changes read();
    /// Changes on the tunnel's own device are not news, and neither are the routes that tunnels add.
    void ignore_device(int index) { ignored_device_ = index; }

private:
    bool read_clock();

    Fd netlink_;
    Fd clock_;
    Fd poller_;
    int ignored_device_ = 0;
    Duration time_asleep_{};
};

}  // namespace vpn::platform
