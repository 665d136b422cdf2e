#pragma once

#include <functional>

#include "platform/helper/helper.hpp"
#include "platform/helper/protocol.hpp"

namespace vpn::platform {

/// The main process's handle on a helper.
class HelperProcess {
public:
    struct Response {
        Answer answer;
        std::vector<Fd> fds;
    };

    /// Forks. The child calls `prepare` first, while it still has our descriptors.
    explicit HelperProcess(const HelperSetup& setup, const std::function<void()>& prepare = {});
    HelperProcess(const HelperProcess&) = delete;
    HelperProcess& operator=(const HelperProcess&) = delete;
    /// Waits until the helper has undone its changes and gone.
    ~HelperProcess();

    /// Logs what the helper had to say, and throws its refusal.
    Response call(const Request& request, std::vector<Fd> fds = {});

    [[nodiscard]] int doorbell() const { return doorbell_.first.fd(); }
    void silence_doorbell() const;

private:
    // The first end of each pair is ours.
    std::pair<Channel, Channel> requests_ = Channel::make_pair();
    std::pair<Channel, Channel> doorbell_ = Channel::make_pair();
    pid_t process_ = 0;
};

}  // namespace vpn::platform
