#pragma once

#include <mutex>
#include <optional>

#include "core/base/time.hpp"
#include "core/data/path.hpp"

namespace vpn {

/// Where a peer is, and what the way there can carry. Thread-safe; no other lock is ever taken under its own.
class Whereabouts {
public:
    [[nodiscard]] std::optional<Path> path() const;
    /// The control plane's word.
    void set_path(const std::optional<Path>& path);

    /// The way back for a packet that came by `arrival`, unless that is the path already and the control plane knows.
    [[nodiscard]] std::optional<Path> news_from(const Path& arrival) const;
    /// Sends by this path until the control plane has its say. Returns whether that is a change.
    bool follow(const Path& path);

    /// The least of the MTU that was set and one that was learnt lately; 0 if there is neither.
    [[nodiscard]] std::size_t mtu(Instant now) const;
    void set_mtu(std::size_t mtu);
    void learn_mtu(std::size_t mtu, Instant now);

private:
    /// As long as Linux remembers one.
    static constexpr Duration mtu_lifetime = 10min;

    void change_path(const std::optional<Path>& path);

    mutable std::mutex mutex_;
    std::optional<Path> path_;
    bool confirmed_ = true;
    std::size_t given_mtu_ = 0;
    std::size_t learnt_mtu_ = 0;
    Instant learnt_until_{};
};

}  // namespace vpn
