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
    if (is_folder_) sources_[path_].names = config.settings.revocations.serials;
    if (!path_.empty() || !ca_folder_.empty()) poll_timer_.set_after(0s);
    daily_timer_.set_after(expiry_warning_interval);  // loading the keys has just given the first
}

void CertificateWatch::Source::complain(const Error& error) {
    if (problem != error.what()) log::warning("{}; the last good list stays in force", error.what());
    problem = error.what();
}

bool CertificateWatch::read_folder(const std::string& path) {
    Source& source = sources_[path];
    try {
        std::vector<std::string> names = host_.list_folder(path);
        if (path == ca_folder_) names = revocation_files(path, names);
        source.problem.clear();
        return std::exchange(source.names, names) != names;
    } catch (const Error& error) {
        source.complain(error);
        return false;
    }
}

bool CertificateWatch::read_list(const std::string& path) {
    Source& source = sources_[path];
    try {
        // After a failure to read, the next look counts as a change. A damaged file is read only once.
        const platform::FileStamp before = std::exchange(source.stamp, {});
        const platform::Fd file = host_.open_file(path);
        if (!file) throw platform::os_error("read '" + path + "'", ENOENT);
        const platform::FileStamp stamp = platform::stamp_of(file.get());
        const std::string content = stamp == before ? "" : platform::read_all(file.get(), path);
        source.stamp = stamp;
        if (stamp == before) return false;
        crypto::InputFile list{path == path_ ? "crl-verify" : "capath", path, decode_key_file(content)};
        crypto::require_crls(list);
        source.list = std::move(list);
        source.problem.clear();
        return true;
    } catch (const Error& error) {
        source.complain(error);
        return false;
    }
}

void CertificateWatch::look_now(std::string_view path) {
    if (poll_timer_.deadline() == never) return;
    check_revocations();
    if (path == path_ && !sources_[path_].problem.empty()) throw Error{sources_[path_].problem, ""};
}

void CertificateWatch::check_revocations() {
    poll_timer_.set_after(revocation_poll_interval);
    const bool first_look = !std::exchange(has_looked_, true);
    bool changed = false;
    if (!path_.empty()) changed |= is_folder_ ? read_folder(path_) : read_list(path_);
    if (!ca_folder_.empty()) changed |= read_folder(ca_folder_);
    const std::vector<std::string>& in_ca_folder = sources_[ca_folder_].names;
    for (const std::string& path : in_ca_folder) changed |= read_list(path);
    if (!changed) return;

    std::erase_if(sources_, [&](const auto& source) {
        return source.first != path_ && source.first != ca_folder_ &&
               std::ranges::count(in_ca_folder, source.first) == 0;
    });
    crypto::Revocations revocations{inline_lists_, is_folder_ ? sources_[path_].names : std::vector<std::string>{}};
    for (const auto& [path, source] : sources_) {
        if (source.list) revocations.lists.push_back(*source.list);
    }
    tls_->set_revocations(revocations, platform::unix_now());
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
