#include "core/tunnel/certificate_watch.hpp"

#include "core/base/log.hpp"
#include "core/config/syntax/text_file.hpp"
#include "crypto/tls/context.hpp"

namespace vpn {
namespace {

constexpr Duration expiry_warning_interval = 24h;

}  // namespace

CertificateWatch::CertificateWatch(Desk& desk, const Server* server)
    : desk_{desk},
      server_{server},
      path_{desk.config->tls.crl_path},
      is_folder_{desk.config->tls.crl_is_directory},
      ca_folder_{desk.config->tls.ca_directory} {
    if (!desk.keys().tls) return;
    if (is_folder_) sources_[path_].names = desk.config->tls.settings.revocations.serials;
    if (!path_.empty() || !ca_folder_.empty()) look_due_ = desk.now;
    warning_due_ = desk.now + expiry_warning_interval;  // loading the keys has just given the first
}

void CertificateWatch::Source::complain(const Error& error) {
    if (problem != error.what()) log::warning("{}; the last good list stays in force", error.what());
    problem = error.what();
}

bool CertificateWatch::read_folder(const std::string& path) {
    Source& source = sources_[path];
    try {
        std::vector<std::string> names = desk_.machine.list(path);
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
        const std::optional<FileStamp> before = std::exchange(source.stamp, std::nullopt);
        const std::optional<Machine::File> file = desk_.machine.read(path, before);
        if (!file) throw Error{fmt::format("cannot read '{}': no such file or directory", path), ""};
        source.stamp = file->stamp;
        if (file->stamp == before) return false;
        crypto::InputFile list{path == path_ ? "crl-verify" : "capath", path, decode_key_file(file->content)};
        crypto::require_crls(list);
        source.list = std::move(list);
        source.problem.clear();
        return true;
    } catch (const Error& error) {
        source.complain(error);
        return false;
    }
}

std::optional<Error> CertificateWatch::fault_of(const std::string& path) const {
    const auto source = sources_.find(path);
    if (path != path_ || source == sources_.end() || source->second.problem.empty()) return std::nullopt;
    return Error{source->second.problem, ""};
}

bool CertificateWatch::handle_timeout() {
    if (desk_.is_due(warning_due_)) {
        warn_of_expiry();
        // A branch office may stay connected for months.
        if (server_)
            server_->for_each_client([this](const ClientInfo& client, const Peer&) { warn_if_expiring(client); });
    }
    return desk_.now >= look_due_ && look();
}

bool CertificateWatch::look() {
    if (look_due_ == never) return false;
    look_due_ = desk_.now + revocation_poll_interval;
    const bool first_look = !std::exchange(has_looked_, true);
    bool changed = false;
    if (!path_.empty()) changed |= is_folder_ ? read_folder(path_) : read_list(path_);
    if (!ca_folder_.empty()) changed |= read_folder(ca_folder_);
    const std::vector<std::string>& in_ca_folder = sources_[ca_folder_].names;
    for (const std::string& path : in_ca_folder) changed |= read_list(path);
    if (!changed) return false;

    std::erase_if(sources_, [&](const auto& source) {
        return source.first != path_ && source.first != ca_folder_ &&
               std::ranges::count(in_ca_folder, source.first) == 0;
    });
    crypto::Revocations revocations{desk_.config->tls.settings.revocations.lists};
    std::erase_if(revocations.lists, [](const crypto::InputFile& list) { return !list.path.empty(); });
    if (is_folder_) revocations.serials = sources_[path_].names;
    for (const auto& [path, source] : sources_) {
        if (source.list) revocations.lists.push_back(*source.list);
    }
    desk_.keys().tls->set_revocations(revocations, desk_.unix_now());
    if (!first_look) {
        log::info("'{}' has changed, and its revocations are in force", path_.empty() ? ca_folder_ : path_);
        warn_of_expiry();
    }
    return true;
}

void CertificateWatch::warn_if_expiring(const ClientInfo& client) const {
    if (client.identity.chain.empty()) return;
    const UnixTime end = client.identity.chain.front().not_after;
    if (end > desk_.unix_now() + crypto::expiry_notice) return;
    log::limited(log::Level::warning, "{}: its certificate expires on {}; give it a new one before then",
                 client.label(), crypto::format_date(end));
}

void CertificateWatch::warn_of_expiry() {
    for (const std::string& warning : desk_.keys().tls->warnings(desk_.unix_now())) log::warning("{}", warning);
    warning_due_ = desk_.now + expiry_warning_interval;
}

}  // namespace vpn
