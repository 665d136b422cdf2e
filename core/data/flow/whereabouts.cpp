#include "core/data/flow/whereabouts.hpp"

namespace vpn {

std::optional<Path> Whereabouts::path() const {
    const std::lock_guard lock{mutex_};
    return path_;
}

void Whereabouts::set_path(const std::optional<Path>& path) {
    const std::lock_guard lock{mutex_};
    change_path(path);
    confirmed_ = true;
}

std::optional<Path> Whereabouts::news_from(const Path& arrival) const {
    const std::lock_guard lock{mutex_};
    Path back = arrival;
    // An end that leaves its own address to the kernel goes on doing so, and so survives losing that address.
    if (path_ && path_->local.is_unspecified()) back.local = path_->local;
    if (path_ && back.transport == Transport::tcp && back.same_peer(*path_)) back = *path_;
    if (confirmed_ && path_ == back) return std::nullopt;
    return back;
}

bool Whereabouts::follow(const Path& path) {
    const std::lock_guard lock{mutex_};
    if (path_ == path) return false;
    change_path(path);
    confirmed_ = false;
    return true;
}

void Whereabouts::change_path(const std::optional<Path>& path) {
    if (!path || !path_ || !path->same_peer(*path_)) learnt_until_ = {};
    path_ = path;
}

std::size_t Whereabouts::mtu(Instant now) const {
    const std::lock_guard lock{mutex_};
    if (now >= learnt_until_) return given_mtu_;
    return given_mtu_ == 0 ? learnt_mtu_ : std::min(given_mtu_, learnt_mtu_);
}

void Whereabouts::set_mtu(std::size_t mtu) {
    const std::lock_guard lock{mutex_};
    given_mtu_ = mtu;
}

void Whereabouts::learn_mtu(std::size_t mtu, Instant now) {
    // The report goes back to an ICMP message, which anyone can forge. Linux stops at about the same size.
    constexpr std::size_t least_credible = 576;
    const std::lock_guard lock{mutex_};
    learnt_mtu_ = std::max(mtu, least_credible);
    learnt_until_ = now + mtu_lifetime;
}

}  // namespace vpn
