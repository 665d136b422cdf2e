#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "platform/fd.hpp"
#include "platform/host/dns.hpp"
#include "platform/net/links.hpp"
#include "platform/net/routing.hpp"

namespace vpn::platform {

enum class FirewallJob : std::uint8_t { guard, nat };

struct HeldSetting {
    std::string path;
    std::string original;

    friend bool operator==(const HeldSetting&, const HeldSetting&) = default;
};

/// Enough to undo one change to the host. A LinkState is what a persistent device was like before, and a
/// KernelRoute is in a table of the host's. Rules, firewall tables and the tunnel's own table need none: they bear its
/// id.
using Change = std::variant<LinkState, LinkAddress, KernelRoute, HeldSetting, DnsEntry>;

template <typename... Kinds>
bool is_change_of(const Change& change) {
    return (std::holds_alternative<Kinds>(change) || ...);
}

/// Whether a tunnel whose journal is in `folder` can have made it. No other change that is found there is undone.
bool is_tunnel_change(const Change& change, const std::string& folder);

/// A journal on disk.
struct JournalFile {
    static constexpr std::uint8_t current_version = 2;

    std::uint8_t version = current_version;
    std::uint32_t mark = 0;
    std::vector<Change> changes;

    /// An empty one if it is damaged or of another version.
    static JournalFile decode(Bytes content);
    [[nodiscard]] Buffer encode() const;
};

/// A tunnel's place among those of its network namespace, and the list of what it has changed. Each change is on disk
/// before it is made, in a file whose lock the kernel releases when this process dies, so whoever finds an unlocked
/// list can undo it.
class Journal {
public:
    /// Each tunnel has this many rule priorities and routing tables, from its id upwards.
    static constexpr std::uint32_t id_step = 10;

    /// Repairs, then takes an id below that of every running tunnel, so that the newest one's rules come first.
    explicit Journal(std::string folder);
    /// Undoes everything.
    ~Journal();

    /// Undoes what dead tunnels left in a folder that is known to be ours, and the rules of those whose folder has
    /// gone.
    static void repair(const std::optional<std::string>& folder);

    [[nodiscard]] std::uint32_t id() const { return id_; }
    [[nodiscard]] std::string firewall_table(FirewallJob job) const;
    /// The file whose lock shows that this tunnel lives.
    [[nodiscard]] std::string lock_path() const;
    /// Keeps the other tunnels from changing what is shared. Do not call the journal while holding it.
    [[nodiscard]] Fd exclude_others() const;

    /// 0 stands for the id.
    void set_mark(std::uint32_t mark);
    [[nodiscard]] std::uint32_t mark() const { return mark_; }
    /// Our mark and those of the tunnels that ran before us: packets that carry us, or may.
    [[nodiscard]] std::vector<std::uint32_t> outer_marks() const;

    /// Call before making the changes.
    void record(const std::vector<Change>& changes);
    /// Newest first.
    void undo_if(const std::function<bool(const Change&)>& unwanted);
    /// Undoes the changes that `in_question` picks, unless they are `wanted`. Says whether there were any.
    bool undo_all_but(const std::vector<Change>& wanted, const std::function<bool(const Change&)>& in_question);
    /// Sets a file under /proc/sys until the last tunnel that wants it so has gone. Unless `always`, one that has the
    /// value already is left alone.
    void hold_setting(const std::string& path, const std::string& value, bool always = false);
    /// By any tunnel.
    [[nodiscard]] bool is_held(const std::string& path) const;
    /// What such a file would hold if no tunnel ran.
    [[nodiscard]] std::string host_setting(const std::string& path) const;

private:
    void save() const;

    std::string folder_;
    std::uint32_t id_ = 0;
    std::uint32_t mark_ = 0;
    std::vector<std::uint32_t> earlier_marks_;
    std::vector<Change> changes_;
    Fd lock_;
    Fd sign_of_life_;
};

}  // namespace vpn::platform
