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
    /// A file or folder as it was when last usable. One that is not does not hold up the others.
    struct Source {
        platform::FileStamp stamp;
        std::optional<crypto::InputFile> list;
        std::vector<std::string> names;
        std::string problem;

        void complain(const Error& error);
    };

    void check_revocations();
    /// These two return whether there is news.
    bool read_folder(const std::string& path);
    bool read_list(const std::string& path);
    void warn_of_expiry();

    platform::Host& host_;
    std::string path_;
    bool is_folder_;
    std::string ca_folder_;
    std::vector<crypto::InputFile> inline_lists_;
    std::shared_ptr<crypto::TlsContext> tls_;
    std::function<void()> on_change_;
    std::map<std::string, Source> sources_;
    bool has_looked_ = false;
    Timer poll_timer_;
    Timer daily_timer_;
};

}  // namespace vpn::app
