#pragma once

#include <sys/types.h>

#include <cerrno>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/bytes.hpp"
#include "core/base/error.hpp"
#include "core/base/host.hpp"
#include "platform/fd.hpp"

/// File I/O. Every function here throws an Error that names the path, the cause and, where there is one, the fix.
/// Those that write, replace or remove a file follow only the links that follow_safe_link() does.
namespace vpn::platform {

/// "cannot ACTION: what the errno means; the usual fix for that errno, unless `fix` gives a better one".
Error os_error(std::string_view action, int error = errno, std::string_view fix = {});
/// strerror in lower case, safe on any thread.
std::string describe_errno(int error);

inline constexpr mode_t private_file = 0600;
inline constexpr mode_t public_file = 0644;
inline constexpr std::size_t default_file_limit = std::size_t{16} << 20;

Fd open_for_reading(const std::string& path);
Fd open_for_writing(const std::string& path, bool append, mode_t mode);
/// Fills `out` unless the file ends first, and returns the count. `name` is for messages.
std::size_t read_some(int fd, MutableBytes out, std::string_view name);
void write_all(int fd, std::string_view content, std::string_view name);
Error file_too_large(std::string_view name, std::size_t limit);

/// Reads to the end. With crypto's SecretText as `Text`, no copy is left unwiped.
template <typename Text = std::string>
Text read_all(int fd, std::string_view name, std::size_t limit = default_file_limit) {
    Text text;
    for (std::size_t room = 4096;; room *= 2) {
        const std::size_t start = text.size();
        text.resize(start + room);
        const std::size_t count = read_some(fd, {reinterpret_cast<std::uint8_t*>(text.data()) + start, room}, name);
        text.resize(start + count);
        if (text.size() > limit) throw file_too_large(name, limit);
        if (count < room) return text;
    }
}
template <typename Text = std::string>
Text read_file(const std::string& path, std::size_t limit = default_file_limit) {
    return read_all<Text>(open_for_reading(path).get(), path, limit);
}
/// Nothing if the file is missing or unreadable.
std::optional<std::string> try_read_file(const std::string& path, std::size_t limit = default_file_limit);

/// Whether a write must outlast a power cut, which costs two waits for the disk.
enum class Durability { synced, cached };

/// Readers see the old content or the new, whatever happens in between. A bind-mounted file can only be overwritten.
void replace_file(const std::string& path, std::string_view content, mode_t mode, Durability = Durability::synced);
/// Appears whole or not at all, and refuses to overwrite.
void create_file(const std::string& path, std::string_view content, mode_t mode);
/// For what cannot be renamed over: bind mounts, devices, and the files of /proc.
void overwrite_file(const std::string& path, std::string_view content);
/// Replaces `to`, and waits for the disk.
void rename_file(const std::string& from, const std::string& to);
/// replace_file and create_file write to a draft first, which a kill can leave behind.
bool is_draft_name(std::string_view name);
/// Call it under a lock that every writer to the folder takes.
void remove_drafts(const std::string& folder);
/// Where a write to `path` should go: absolute, and free of symbolic links but for those of /proc. Refuses one,
/// anywhere on the way, that belongs to another user and leads to something that does not.
std::string follow_safe_link(const std::string& path);
/// Gives `path` the user and group of `model`, if this process may and that user owns the folder too.
void match_owner(const std::string& path, const std::string& model);
/// False if there was nothing to remove.
bool remove_file(const std::string& path);
void set_mode(const std::string& path, mode_t mode);

bool file_exists(const std::string& path);
bool is_plain_file(const std::string& path);
bool is_link(const std::string& path);
/// Makes the missing parents too.
void make_directories(const std::string& path, mode_t mode);
/// The sorted names in a folder; none if it does not exist.
std::vector<std::string> list_directory(const std::string& path);
std::string current_directory();
/// Absolute and free of symbolic links. The file must exist.
std::string real_path(const std::string& path);
std::string folder_of(const std::string& path);
/// `path` as seen from `directory`.
std::string absolute_path(const std::string& path, const std::string& directory = current_directory());

/// With a name that nobody can foresee.
std::string make_private_folder(const std::string& parent);
/// With as much of its content as will go. Follows no symbolic link.
void remove_folder(const std::string& folder) noexcept;

/// A private folder that goes, with the files in it, when this does.
class TemporaryFolder {
public:
    explicit TemporaryFolder(const std::string& parent = "/tmp") : path_{make_private_folder(parent)} {}
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() { remove_folder(path_); }

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] std::string file(std::string_view name) const { return path_ + "/" + std::string{name}; }

private:
    std::string path_;
};

/// Waits for an exclusive lock on a folder, or on a file that it creates if need be. Closing the result unlocks.
Fd lock_file(const std::string& path);
/// The same without waiting: empty if another process holds the lock.
Fd try_lock_file(const std::string& path);

FileStamp stamp_of(int fd);

}  // namespace vpn::platform
