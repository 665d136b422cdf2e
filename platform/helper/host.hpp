#pragma once

#include <sys/types.h>

#include <functional>

#include "platform/helper/helper.hpp"
#include "platform/helper/protocol.hpp"

namespace vpn::platform {

class NetworkNamespace;

/// The way to everything that a tunnel does to the host, or needs privilege for: it forks the root helper, and passes
/// requests to it. Calls come from one thread, wait for the helper's answer, and throw an Error when the host or the
/// policy refuses. Descriptors are close-on-exec, and those of devices and sockets non-blocking.
///
/// Make it before any thread exists or key is read. This process may fork again to become a daemon, as long as the
/// parent leaves by _exit(). The destructor returns once everything but the kill switch is undone, and the same undoing
/// follows any other end of this process.
class Host {
public:
    explicit Host(const PolicySource& source = {}, const PluginMain& plugin_main = {});
    /// For `vpn exec`. Sockets, files and scripts stay here, but the device is made in `network`, as its default route,
    /// and DNS settings go to a file `resolv.conf` in `folder`, which also takes the undo records and is removed at the
    /// end.
    Host(const NetworkNamespace& network, const std::string& folder, const PolicySource& source,
         const PluginMain& plugin_main = {});

    /// `fds` go along with the request, and are replaced by those that come back.
    template <typename R>
    auto call(const R& request, std::vector<Fd>* fds = nullptr) {
        constexpr bool on_device = requires {
            R::on_device;
        };
        const std::string reply = (on_device && inside_ ? *inside_ : outside_).call(request, fds);
        if constexpr (requires { R::on_policy; }) {
            if (inside_) inside_->call(request);
        }
        if constexpr (requires { typename R::Reply; }) return codec::decode<typename R::Reply>(bytes_of(reply)).value();
    }

    /// For a request that brings one descriptor. Empty if it brings none.
    template <typename R>
    Fd open(const R& request) {
        std::vector<Fd> fds;
        call(request, &fds);
        return fds.empty() ? Fd{} : std::move(fds.front());
    }

    void set_policy(const Policy& policy);
    /// Makes our present stdout and stderr the helper's and its scripts'.
    void share_output();
    /// Whether the device is in another network namespace.
    [[nodiscard]] bool keeps_device_apart() const { return inside_.has_value(); }

    /// Becomes readable when finished_scripts() has news. It stays the host's own.
    [[nodiscard]] int doorbell() const { return outside_.doorbell.first.fd(); }
    /// Throws if the helper has died, which should end the tunnel.
    std::vector<FinishedScript> finished_scripts();

private:
    struct HelperProcess {
        /// Forks. The child calls `prepare` first, while it still has our descriptors.
        explicit HelperProcess(const HelperSetup& setup, const std::function<void()>& prepare = {});
        /// Waits until the helper has undone its changes and gone.
        ~HelperProcess();

        /// Logs what the helper had to say, and throws its refusal.
        std::string call(const Request& request, std::vector<Fd>* fds = nullptr);

        // The first end of each pair is ours.
        std::pair<Pipe, Pipe> requests = Pipe::make_pair();
        std::pair<Pipe, Pipe> doorbell = Pipe::make_pair();
        pid_t process = 0;
    };

    HelperProcess outside_;
    std::optional<HelperProcess> inside_;
};

}  // namespace vpn::platform
