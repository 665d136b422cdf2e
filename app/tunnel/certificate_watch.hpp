#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "app/engine/timer.hpp"
#include "app/tunnel/context.hpp"
#include "platform/files.hpp"

namespace vpn::app {

/// Keeps a TLS context's revocation lists as they are on disk, and warns daily of what is about to expire.
class CertificateWatch {
public:
    /// `on_change` is called when new lists are in force. `tls` may be null, and then there is nothing to do.
    CertificateWatch(TunnelContext& context, const TlsConfig& config, std::shared_ptr<crypto::TlsContext> tls,
                     std::function<void()> on_change);

private:
    void check_revocations();
    std::optional<crypto::Revocations> changed_file();
    std::optional<crypto::Revocations> changed_folder();
    void warn_of_expiry();

    platform::Host& host_;
    std::string path_;
    bool is_folder_;
    std::shared_ptr<crypto::TlsContext> tls_;
    std::function<void()> on_change_;
    std::optional<platform::FileStamp> stamp_;
    std::optional<std::vector<std::string>> serials_;
    std::string last_problem_;
    Timer poll_timer_;
    Timer daily_timer_;
};

}  // namespace vpn::app
