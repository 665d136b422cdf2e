#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "app/engine/timer.hpp"
#include "app/tunnel/context.hpp"
#include "platform/files.hpp"

namespace vpn::app {

/// Polling through the helper works wherever the file is: behind a chroot, a symlink, or on a network file system.
inline constexpr Duration revocation_poll_interval = 400ms;

/// Keeps a TLS context's revocation lists as they are on disk, and warns daily of what is about to expire.
class CertificateWatch {
public:
    /// `on_change` is called when new lists are in force. `tls` may be null, and then there is nothing to do.
    CertificateWatch(TunnelContext& context, const TlsConfig& config, std::shared_ptr<crypto::TlsContext> tls,
                     std::function<void()> on_change);

    /// Does not wait for the next look. Throws Error if `path` is the CRL, and could not be put in force.
    void look_now(std::string_view path);

private:
    /// Differs whenever the revocations on disk may.
    struct Look {
        std::map<std::string, platform::FileStamp> files;
        std::vector<std::string> serials;

        friend bool operator==(const Look&, const Look&) = default;
    };

    void check_revocations();
    std::optional<crypto::Revocations> changed_revocations();
    platform::Fd open(const std::string& path);
    void warn_of_expiry();

    platform::Host& host_;
    std::string path_;
    bool is_folder_;
    std::string ca_folder_;
    std::vector<crypto::InputFile> inline_lists_;
    std::shared_ptr<crypto::TlsContext> tls_;
    std::function<void()> on_change_;
    std::optional<Look> last_look_;
    bool has_looked_ = false;
    std::string last_problem_;
    Timer poll_timer_;
    Timer daily_timer_;
};

}  // namespace vpn::app
