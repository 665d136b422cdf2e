#include "platform/host/journal.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <map>
#include <set>

#include "core/base/events.hpp"
#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "platform/files.hpp"
#include "platform/helper/protocol.hpp"
#include "platform/host/firewall.hpp"
#include "platform/net/nftables.hpp"
#include "platform/net/rules.hpp"

namespace vpn::platform {

namespace codec {
// clang-format off
constexpr KernelRoute::Kind last_value(Tag, KernelRoute::Kind) { return KernelRoute::Kind::next_rule; }
constexpr DnsBackEnd last_value(Tag, DnsBackEnd) { return DnsBackEnd::file; }
inline auto members(Tag, LinkState& v) { return std::tie(v.index, v.settings, v.group, v.up); }
inline auto members(Tag, LinkAddress& v) { return std::tie(v.device, v.address); }
inline auto members(Tag, KernelRoute& v) {
    return std::tie(v.destination, v.table, v.kind, v.device, v.gateway, v.metric);
}
inline auto members(Tag, HeldSetting& v) { return std::tie(v.path, v.original); }
inline auto members(Tag, DnsEntry& v) { return std::tie(v.back_end, v.device, v.device_index, v.file, v.owner); }
inline auto members(Tag, JournalFile& v) { return std::tie(v.version, v.mark, v.changes); }
// clang-format on
}  // namespace codec

namespace {

constexpr std::uint32_t first_tunnel_id = highest_tunnel_table + 1 - Journal::id_step;
constexpr std::uint32_t last_tunnel_id = lowest_tunnel_table;

/// Route lists run to thousands, too many to compare each with each.
std::set<Buffer> index_changes(const std::vector<Change>& changes) {
    std::set<Buffer> index;
    for (const Change& change : changes) index.insert(codec::encode(change));
    return index;
}

std::string journal_path(const std::string& folder, std::uint32_t id, std::string_view extension) {
    return fmt::format("{}/{}.{}", folder, id, extension);
}

std::map<std::uint32_t, JournalFile> read_journals(const std::string& folder) {
    std::map<std::uint32_t, JournalFile> journals;
    for (const std::string& name : list_directory(folder)) {
        const auto [number, extension] = cut(name, '.');
        const std::optional<std::uint32_t> id = parse_number<std::uint32_t>(number);
        if (!id || extension != "lock") continue;
        journals[*id] = JournalFile::decode(bytes_of(try_read_file(journal_path(folder, *id, "undo")).value_or("")));
    }
    return journals;
}

/// The value from before any tunnel, if one other than `id` holds the setting.
std::optional<std::string> held_by_another(const std::string& folder, std::uint32_t id, const std::string& path) {
    for (const auto& [other, file] : read_journals(folder)) {
        for (const Change& change : file.changes) {
            const auto* setting = std::get_if<HeldSetting>(&change);
            if (other != id && setting != nullptr && setting->path == path) return setting->original;
        }
    }
    return std::nullopt;
}

/// The kernel's refusals are of no interest here: they mean that the thing has gone, as routes do with their device.
void undo_change(const Change& change, const std::string& folder, std::uint32_t id) try {
    std::visit(Overloaded{
                   [](const LinkState& before) { std::ignore = set_link_state(before); },
                   [](const LinkAddress& address) { delete_address(address); },
                   [](const KernelRoute& route) { delete_route(route); },
                   [](const DnsEntry& entry) { remove_dns(entry); },
                   [&](const HeldSetting& setting) {
                       if (file_exists(setting.path) && !held_by_another(folder, id, setting.path)) {
                           overwrite_file(setting.path, setting.original);
                       }
                   },
               },
               change);
} catch (const Error& error) {
    log::warning("while restoring the host: {}", error.what());
}

bool is_tunnel_device(int index) {
    const std::optional<LinkReport> link = find_link(index);
    return link && has_tunnel_group(*link);
}

std::string firewall_table_of(std::uint32_t id, FirewallJob job) {
    return fmt::format("vpn-{}-{}", job == FirewallJob::guard ? "guard" : "nat", id);
}

void remove_all_with_id(std::uint32_t id) {
    const auto is_ours = [&](std::uint32_t number) { return number - id < Journal::id_step; };
    for (const KernelRoute& route : list_routes([&](const ListedRoute& each) { return is_ours(each.table); })) {
        delete_route(route);
    }
    for (const ListedRule& rule : list_rules()) {
        if (rule.has_our_tag && is_ours(rule.priority)) delete_rule(rule);
    }
    // The kernel takes its time over a transaction that fails.
    for (const std::string& table : nft::list_tables()) {
        if (table == firewall_table_of(id, FirewallJob::guard) || table == firewall_table_of(id, FirewallJob::nat))
            nft::delete_table(table);
    }
}

void undo_journal(const std::vector<Change>& changes, const std::string& folder, std::uint32_t id) {
    std::for_each(changes.rbegin(), changes.rend(), [&](const Change& change) { undo_change(change, folder, id); });
    remove_all_with_id(id);
    remove_file(journal_path(folder, id, "undo"));
    remove_file(journal_path(folder, id, "lock"));
}

void repair_while_alone(const std::string& folder) {
    for (auto& journal : read_journals(folder)) {
        const std::uint32_t id = journal.first;
        JournalFile& file = journal.second;
        if (!try_lock_file(journal_path(folder, id, "lock"))) continue;
        std::erase_if(file.changes, [&](const Change& change) { return !is_tunnel_change(change, folder); });
        log::info("undoing what a killed tunnel left on this host");
        undo_journal(file.changes, folder, id);
    }
}

/// A name that, unlike a file, belongs to the network namespace just as the rules do. Empty if it is taken.
Fd claim_sign_of_life(std::uint32_t id) {
    sockaddr_un address{AF_UNIX};
    fmt::format("vpn-tunnel-{}", id).copy(&address.sun_path[1], sizeof address.sun_path - 1);
    Fd socket{::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
    if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
    return socket;
}

/// As when a container is started afresh in the network that it had.
void remove_orphans(const std::map<std::uint32_t, JournalFile>& running) {
    std::set<std::uint32_t> ids;
    for (const ListedRule& rule : list_rules()) {
        const std::uint32_t id = rule.priority - rule.priority % Journal::id_step;
        if (rule.has_our_tag && is_tunnel_table(id) && !running.contains(id)) ids.insert(id);
    }
    for (const std::uint32_t id : ids) {
        if (const Fd claimed = claim_sign_of_life(id)) remove_all_with_id(id);
    }
}

/// Another user's tunnels keep their journals elsewhere, but their rules show.
std::uint32_t choose_tunnel_id(const std::map<std::uint32_t, JournalFile>& running) {
    std::set<std::uint32_t> taken;
    for (const auto& [id, file] : running) taken.insert(id);
    const std::uint32_t newest = taken.empty() ? first_tunnel_id + Journal::id_step : *taken.begin();
    for (const ListedRule& rule : list_rules()) taken.insert(rule.priority - rule.priority % Journal::id_step);

    for (const std::uint32_t start : {newest - Journal::id_step, first_tunnel_id}) {
        for (std::uint32_t id = std::min(start, first_tunnel_id); id >= last_tunnel_id; id -= Journal::id_step) {
            if (!taken.contains(id)) return id;
        }
    }
    throw Error{"too many tunnels are running in this network namespace", "stop one with 'vpn down'"};
}

}  // namespace

JournalFile JournalFile::decode(Bytes content) {
    std::optional<JournalFile> file = codec::decode<JournalFile>(content);
    return file && file->version == current_version ? std::move(*file) : JournalFile{};
}

Buffer JournalFile::encode() const {
    return codec::encode(*this);
}

// The kernel deletes only routes with our tag.
bool is_tunnel_change(const Change& change, const std::string& folder) {
    return std::visit(Overloaded{
                          [](const LinkState& before) { return is_tunnel_device(before.index); },
                          [](const LinkAddress& address) { return is_tunnel_device(address.device); },
                          [](const KernelRoute&) { return true; },
                          [&](const DnsEntry& entry) {
                              return (entry.file == system_resolv_conf || entry.file == folder + "/resolv.conf") &&
                                     entry.device.find('/') == std::string::npos;
                          },
                          [](const HeldSetting& setting) {
                              return setting.path.starts_with("/proc/sys/net/") &&
                                     setting.path.find("/..") == std::string::npos &&
                                     parse_number<int>(setting.original).has_value();
                          },
                      },
                      change);
}

Journal::Journal(std::string folder) : folder_{std::move(folder)} {
    const Fd alone = exclude_others();
    repair_while_alone(folder_);
    const auto running = read_journals(folder_);
    for (const auto& [id, file] : running) earlier_marks_.push_back(file.mark != 0 ? file.mark : id);
    mark_ = id_ = choose_tunnel_id(running);
    lock_ = lock_file(lock_path());
    sign_of_life_ = claim_sign_of_life(id_);
}

Journal::~Journal() {
    try {
        const Fd alone = file_exists(folder_) ? exclude_others() : Fd{};
        undo_journal(changes_, folder_, id_);
    } catch (const std::exception& error) {
        log::warning("while restoring the host: {}", error.what());
    }
}

void Journal::repair(const std::optional<std::string>& folder) {
    if (!folder) return remove_orphans({});
    const Fd alone = lock_file(*folder);
    repair_while_alone(*folder);
    remove_orphans(read_journals(*folder));
}

std::string Journal::firewall_table(FirewallJob job) const {
    return firewall_table_of(id_, job);
}

std::string Journal::lock_path() const {
    return journal_path(folder_, id_, "lock");
}

Fd Journal::exclude_others() const {
    make_directories(folder_, 0700);
    return lock_file(folder_);
}

void Journal::set_mark(std::uint32_t mark) {
    mark_ = mark != 0 ? mark : id_;
    save();
}

std::vector<std::uint32_t> Journal::outer_marks() const {
    std::set<std::uint32_t> marks{earlier_marks_.begin(), earlier_marks_.end()};
    marks.insert(mark_);
    return {marks.begin(), marks.end()};
}

void Journal::record(const std::vector<Change>& changes) {
    const std::size_t before = changes_.size();
    std::set<Buffer> known = index_changes(changes_);
    for (const Change& change : changes) {
        if (known.insert(codec::encode(change)).second) changes_.push_back(change);
    }
    try {
        if (changes_.size() != before) save();
    } catch (const Error&) {
        changes_.resize(before);
        throw;
    }
}

void Journal::undo_if(const std::function<bool(const Change&)>& unwanted) {
    const auto first = std::stable_partition(changes_.begin(), changes_.end(), std::not_fn(unwanted));
    if (first == changes_.end()) return;
    const Fd alone = exclude_others();
    for (auto change = changes_.end(); change != first;) undo_change(*--change, folder_, id_);
    changes_.erase(first, changes_.end());
    try {
        save();
    } catch (const Error& error) {
        log::detail("{}", error.what());  // the old list only names more to undo
    }
}

bool Journal::undo_all_but(const std::vector<Change>& wanted, const std::function<bool(const Change&)>& in_question) {
    const std::set<Buffer> kept = index_changes(wanted);
    const std::size_t before = changes_.size();
    undo_if([&](const Change& change) { return in_question(change) && !kept.contains(codec::encode(change)); });
    return changes_.size() != before;
}

void Journal::hold_setting(const std::string& path, const std::string& value, bool always) {
    const Fd alone = exclude_others();
    const std::string current{trim(read_file(path))};
    const bool held = std::any_of(changes_.begin(), changes_.end(), [&](const Change& change) {
        return std::holds_alternative<HeldSetting>(change) && std::get<HeldSetting>(change).path == path;
    });
    const std::optional<std::string> original = held_by_another(folder_, id_, path);
    if (!held && (original || current != value || always)) record({HeldSetting{path, original.value_or(current)}});
    if (current != value) overwrite_file(path, value);
}

bool Journal::is_held(const std::string& path) const {
    return held_by_another(folder_, 0, path).has_value();
}

std::string Journal::host_setting(const std::string& path) const {
    const Fd alone = exclude_others();
    return held_by_another(folder_, 0, path).value_or(std::string{trim(try_read_file(path).value_or(""))});
}

void Journal::save() const {
    const Buffer content = JournalFile{.mark = mark_, .changes = changes_}.encode();
    replace_file(journal_path(folder_, id_, "undo"), text_of(content), private_file, Durability::cached);
}

}  // namespace vpn::platform
