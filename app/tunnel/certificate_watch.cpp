#include "app/tunnel/certificate_watch.hpp"

#include "core/base/log.hpp"
#include "core/config/ca_folder.hpp"
#include "core/config/syntax/text_file.hpp"
#include "crypto/tls/context.hpp"
#include "platform/clock.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {
namespace {

constexpr Duration expiry_warning_interval = 24h;

}  // namespace

CertificateWatch::CertificateWatch(TunnelContext& context, const TlsConfig& config,
                                   std::shared_ptr<crypto::TlsContext> tls, std::function<void()> on_change)
    : host_{context.host},
      path_{config.crl_path},
      is_folder_{config.crl_is_directory},
      ca_folder_{config.ca_directory},
      tls_{std::move(tls)},
      on_change_{std::move(on_change)},
      poll_timer_{context.io, [this] { check_revocations(); }},
      daily_timer_{context.io, [this] { warn_of_expiry(); }} {
    if (!tls_) return;
    std::ranges::copy_if(config.settings.revocations.lists, std::back_inserter(inline_lists_),
                         [](const crypto::InputFile& list) { return list.path.empty(); });
    if (!path_.empty() || !ca_folder_.empty()) poll_timer_.set_after(0s);
    daily_timer_.set_after(expiry_warning_interval);  // loading the keys has just given the first
}

platform::Fd CertificateWatch::open(const std::string& path) {
    platform::Fd file = host_.open_file(path);
    if (!file) throw platform::os_error("read '" + path + "'", ENOENT);
    return file;
}

std::optional<crypto::Revocations> CertificateWatch::changed_revocations() {
    // After a failure to read, the next look counts as a change.
    const std::optional<Look> before = std::exchange(last_look_, std::nullopt);
    Look look;
    std::vector<std::string> paths;
    if (!ca_folder_.empty()) paths = revocation_files(ca_folder_, host_.list_folder(ca_folder_));
    if (is_folder_) {
        look.serials = host_.list_folder(path_);
    } else if (!path_.empty()) {
        paths.push_back(path_);
    }
    for (const std::string& path : paths) look.files[path] = platform::stamp_of(open(path).get());

    std::optional<crypto::Revocations> revocations;
    if (look != before) {
        revocations = {inline_lists_, look.serials};
        for (const std::string& path : paths) {
            revocations->lists.push_back({path == path_ ? "crl-verify" : "capath", path,
                                          decode_key_file(platform::read_all(open(path).get(), path))});
        }
    }
    last_look_ = std::move(look);
    return revocations;
}

void CertificateWatch::look_now(std::string_view path) {
    if (poll_timer_.deadline() == never) return;
    check_revocations();
    if (path == path_ && !last_problem_.empty()) throw Error{last_problem_, ""};
}

void CertificateWatch::check_revocations() {
    poll_timer_.set_after(revocation_poll_interval);
    const bool first_look = !std::exchange(has_looked_, true);
    try {
        const auto revocations = changed_revocations();
        if (!revocations) return;
        tls_->set_revocations(*revocations);
    } catch (const Error& error) {
        if (last_problem_ != error.what()) log::warning("{}; the last good list stays in force", error.what());
        last_problem_ = error.what();
        return;
    }
    last_problem_.clear();
    if (!first_look) {
        log::info("'{}' has changed, and its revocations are in force", path_.empty() ? ca_folder_ : path_);
        warn_of_expiry();
    }
    on_change_();
}

void CertificateWatch::warn_of_expiry() {
    for (const std::string& warning : tls_->warnings(platform::unix_now())) log::warning("{}", warning);
    daily_timer_.set_after(expiry_warning_interval);
}

}  // namespace vpn::app
