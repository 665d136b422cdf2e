#pragma once

#include "core/server/server.hpp"
#include "core/tunnel/desk.hpp"

namespace vpn {

/// Polling through the helper works wherever the file is: behind a chroot, a symlink, or on a network file system.
inline constexpr Duration revocation_poll_interval = 400ms;

/// Keeps the revocation lists of the live keys as they are on disk, and warns daily of what is about to expire.
class CertificateWatch {
public:
    /// With a `server`, that takes in the certificates of its clients.
    CertificateWatch(Desk& desk, const Server* server);

    /// These two return whether new lists are in force.
    bool handle_timeout();
    bool look();
    [[nodiscard]] Instant next_timeout() const { return std::min(look_due_, warning_due_); }
    /// If `path` is the CRL, and could not be put in force.
    [[nodiscard]] std::optional<Error> fault_of(const std::string& path) const;
    void warn_if_expiring(const ClientInfo& client) const;

private:
    /// A file or folder as it was when last usable. One that is not does not hold up the others.
    struct Source {
        std::optional<FileStamp> stamp;
        std::optional<crypto::InputFile> list;
        std::vector<std::string> names;
        std::string problem;

        void complain(const Error& error);
    };

    /// These two return whether there is news.
    bool read_folder(const std::string& path);
    bool read_list(const std::string& path);
    void warn_of_expiry();

    Desk& desk_;
    const Server* server_;
    std::string path_;
    bool is_folder_;
    std::string ca_folder_;
    std::map<std::string, Source> sources_;
    bool has_looked_ = false;
    Instant look_due_ = never;
    Instant warning_due_ = never;
};

}  // namespace vpn
