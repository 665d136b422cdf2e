#include "app/tunnel/certificate_watch.hpp"

#include "core/base/log.hpp"
#include "core/config/syntax/text_file.hpp"
#include "crypto/tls/context.hpp"
#include "platform/clock.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

/// Polling through the helper works wherever the file is: behind a chroot, a symlink, or on a network file system.
constexpr Duration revocation_poll_interval = 400ms;
constexpr Duration expiry_warning_interval = 24h;

}  // namespace

CertificateWatch::CertificateWatch(TunnelContext& context, const TlsConfig& config,
                                   std::shared_ptr<crypto::TlsContext> tls, std::function<void()> on_change)
    : host_{context.host},
      path_{config.crl_path},
      is_folder_{config.crl_is_directory},
      tls_{std::move(tls)},
      on_change_{std::move(on_change)},
      poll_timer_{context.io, [this] { check_revocations(); }},
      daily_timer_{context.io, [this] { warn_of_expiry(); }} {
    if (!tls_) return;
    if (!path_.empty()) poll_timer_.set_after(0s);
    daily_timer_.set_after(expiry_warning_interval);  // loading the keys has just given the first
}

std::optional<crypto::Revocations> CertificateWatch::changed_file() {
    const platform::Fd file = host_.open_file(path_);
    if (!file) throw platform::os_error("read '" + path_ + "'", ENOENT);
    const platform::FileStamp stamp = platform::stamp_of(file.get());
    if (std::exchange(stamp_, stamp) == stamp) return std::nullopt;
    return crypto::Revocations{
        .lists = {{"crl-verify", path_, decode_key_file(platform::read_all(file.get(), path_))}}};
}

std::optional<crypto::Revocations> CertificateWatch::changed_folder() {
    std::vector<std::string> serials = host_.list_folder(path_);
    if (std::exchange(serials_, serials) == serials) return std::nullopt;
    return crypto::Revocations{.serials = std::move(serials)};
}

void CertificateWatch::check_revocations() {
    poll_timer_.set_after(revocation_poll_interval);
    const bool first_look = !stamp_ && !serials_;
    try {
        const auto revocations = is_folder_ ? changed_folder() : changed_file();
        if (!revocations) return;
        tls_->set_revocations(*revocations);
    } catch (const Error& error) {
        if (last_problem_ != error.what()) log::warning("{}; the last good list stays in force", error.what());
        last_problem_ = error.what();
        return;
    }
    last_problem_.clear();
    if (!first_look) {
        log::info("'{}' has changed, and its revocations are in force", path_);
        warn_of_expiry();
    }
    on_change_();
}

void CertificateWatch::warn_of_expiry() {
    for (const std::string& warning : tls_->warnings(platform::unix_now())) log::warning("{}", warning);
    daily_timer_.set_after(expiry_warning_interval);
}

}  // namespace vpn::app
