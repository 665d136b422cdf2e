#pragma once

#include <string>

#include "app/engine/timer.hpp"
#include "app/tunnel/context.hpp"

namespace vpn {
class Addressing;
}

namespace vpn::app {

/// ifconfig-pool-persist: keeps the file in step with the pools. Does nothing if there is no such file.
class PoolFile {
public:
    /// Reads the file, which need not exist yet.
    PoolFile(TunnelContext& context, Addressing& addressing);

    /// Saves within a second or two, so that a crash loses little and a rush of clients costs few writes.
    void note_change();
    /// A failure is logged, and tried again later.
    void save();

private:
    platform::Host& host_;
    Addressing& addressing_;
    std::string path_;  ///< empty if it is never written
    Seconds retry_interval_;
    std::string saved_;
    Timer timer_;
};

}  // namespace vpn::app
