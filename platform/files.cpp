#include "platform/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <climits>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn::platform {
namespace {

constexpr std::string_view draft_prefix = ".vpn-";
constexpr int draft_digits = 6;

std::string_view usual_fix(int error) {
    switch (error) {
        case ENOENT:
        case ENOTDIR: return "check the path";
        case EISDIR: return "name a file, not a folder";
        case EACCES:
        case EPERM: return "check the permissions, or run with sudo";
        case EEXIST: return "remove it first, or choose another name";
        case ENOSPC:
        case EDQUOT: return "free some disk space";
        case EROFS: return "choose a place that can be written to";
        case EMFILE:
        case ENFILE: return "raise the limit on open files (ulimit -n, or LimitNOFILE)";
        default: return {};
    }
}

void sync_folder_of(const std::string& path) {
    const Fd folder{::open(folder_of(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (folder) ::fsync(folder.get());
}

Fd take_file_lock(const std::string& path, int operation) {
    Fd fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!fd && errno == ENOENT) fd = Fd{::open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, private_file)};
    if (!fd) throw os_error("lock " + path);
    if (uninterrupted([&] { return ::flock(fd.get(), operation); }) == 0) return fd;
    if (errno == EWOULDBLOCK) return {};
    throw os_error("lock " + path);
}

std::string resolve_links(const std::string& path, int& links_left) {
    if (path == "/") return path;
    std::string folder = resolve_links(folder_of(path), links_left);
    const std::string name = path.substr(path.rfind('/') + 1);
    if (name.empty() || name == ".") return folder;
    if (name == "..") return folder_of(folder);
    std::string place = absolute_path(name, folder);
    // Through one descriptor, so that the owner and the target are those of one link.
    const Fd link{place.starts_with("/proc/") ? -1 : ::open(place.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    struct stat status {};
    if (!link || ::fstat(link.get(), &status) != 0 || !S_ISLNK(status.st_mode)) return place;
    std::array<char, PATH_MAX + 1> text{};
    if (--links_left < 0) throw os_error("write " + path, ELOOP);
    if (::readlinkat(link.get(), "", text.data(), PATH_MAX) < 0) throw os_error("write " + path);
    std::string target = resolve_links(absolute_path(text.data(), folder), links_left);

    const uid_t owner = status.st_uid;
    const bool leads_to_own =
        !target.starts_with("/proc/") && ::lstat(target.c_str(), &status) == 0 && status.st_uid == owner;
    // In a user namespace, root's links seem to be somebody else's.
    if (owner == 0 || owner == ::geteuid() || leads_to_own || (::stat("/", &status) == 0 && owner == status.st_uid))
        return target;
    throw Error{fmt::format("cannot write {}: it is a symbolic link of another user", place), "remove the link"};
}

/// Walks a path that follow_safe_link() gave, and so fails at a link that has been slipped into it since.
Fd open_resolved_folder(const std::string& path) {
    constexpr int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    if (path.starts_with("/proc/")) return Fd{::open(path.c_str(), flags)};
    Fd folder{::open("/", flags)};
    for (const std::string_view name : split(path, '/')) {
        if (folder && !name.empty()) folder = Fd{::openat(folder.get(), std::string{name}.c_str(), flags | O_NOFOLLOW)};
    }
    return folder;
}

/// A name in a folder that is held open, so that no other user can change where it is. If there is no such folder,
/// errno says why.
struct Place {
    explicit Place(const std::string& path)
        : name{path.substr(path.rfind('/') + 1)}, folder{open_resolved_folder(follow_safe_link(folder_of(path)))} {}

    std::string name;
    Fd folder;
};

Fd open_past_safe_links(const std::string& path, int flags, mode_t mode) {
    const std::string target = follow_safe_link(path);
    const Place place{target};
    flags |= O_CLOEXEC | O_NOCTTY | (target.starts_with("/proc/") ? 0 : O_NOFOLLOW);
    Fd fd{place.folder ? ::openat(place.folder.get(), place.name.c_str(), flags, mode) : -1};
    if (!fd) throw os_error("write " + path);
    return fd;
}

/// A file beside its destination that is removed unless it has been moved there.
class DraftFile {
public:
    explicit DraftFile(const std::string& destination) : destination_{destination}, place_{destination} {
        while (place_.folder && !fd_) {
            std::uint32_t number = 0;
            if (::getrandom(&number, sizeof number, 0) < 0) break;
            name_ = fmt::format("{}{:08x}", draft_prefix, number).substr(0, draft_prefix.size() + draft_digits);
            fd_ = Fd{::openat(folder(), name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, private_file)};
            if (!fd_ && errno != EEXIST) break;
        }
        if (!fd_) throw os_error("write " + destination);
    }
    ~DraftFile() { ::unlinkat(folder(), name_.c_str(), 0); }

    void fill(std::string_view content, mode_t mode, Durability durability) {
        write_all(fd_.get(), content, destination_);
        if (::fchmod(fd_.get(), mode) != 0 || (durability == Durability::synced && ::fsync(fd_.get()) != 0)) {
            throw os_error("write " + destination_);
        }
    }
    bool replace_destination() { return ::renameat(folder(), name_.c_str(), folder(), place_.name.c_str()) == 0; }
    bool create_destination() {
        // NFS lacks the first way, and FAT the second.
        const char* to = place_.name.c_str();
        return ::syscall(SYS_renameat2, folder(), name_.c_str(), folder(), to, RENAME_NOREPLACE) == 0 ||
               (errno != EEXIST && ::linkat(folder(), name_.c_str(), folder(), to, 0) == 0);
    }

private:
    [[nodiscard]] int folder() const { return place_.folder.get(); }

    std::string destination_;
    Place place_;
    std::string name_;
    Fd fd_;
};

}  // namespace

std::string describe_errno(int error) {
    std::string text = std::generic_category().message(error);
    if (!text.empty() && text[0] >= 'A' && text[0] <= 'Z') text[0] += 'a' - 'A';
    return text;
}

Error os_error(std::string_view action, int error, std::string_view fix) {
    return Error{fmt::format("cannot {}: {}", action, describe_errno(error)), fix.empty() ? usual_fix(error) : fix,
                 error == EPERM || error == EACCES ? ExitCode::no_privilege : ExitCode::failure};
}

Error file_too_large(std::string_view name, std::size_t limit) {
    return Error{fmt::format("cannot read {}: it is larger than {} KiB", name, limit / 1024),
                 "check that it is the right file"};
}

Fd open_for_reading(const std::string& path) {
    Fd fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY)};
    if (!fd) throw os_error("read " + path);
    return fd;
}

Fd open_for_writing(const std::string& path, bool append, mode_t mode) {
    return open_past_safe_links(path, O_WRONLY | O_CREAT | (append ? O_APPEND : O_TRUNC), mode);
}

std::size_t read_some(int fd, MutableBytes out, std::string_view name) {
    std::size_t filled = 0;
    while (filled < out.size()) {
        const ssize_t count = uninterrupted([&] { return ::read(fd, out.data() + filled, out.size() - filled); });
        if (count < 0) throw os_error(fmt::format("read {}", name));
        if (count == 0) break;
        filled += static_cast<std::size_t>(count);
    }
    return filled;
}

void write_all(int fd, std::string_view content, std::string_view name) {
    while (!content.empty()) {
        const ssize_t count = uninterrupted([&] { return ::write(fd, content.data(), content.size()); });
        if (count < 0) throw os_error(fmt::format("write {}", name));
        content.remove_prefix(static_cast<std::size_t>(count));
    }
}

std::optional<std::string> try_read_file(const std::string& path, std::size_t limit) {
    try {
        return read_file(path, limit);
    } catch (const Error&) {
        return std::nullopt;
    }
}

void replace_file(const std::string& path, std::string_view content, mode_t mode, Durability durability) {
    DraftFile draft{path};
    draft.fill(content, mode, durability);
    if (!draft.replace_destination()) {
        if (errno != EBUSY) throw os_error("write " + path);
        return overwrite_file(path, content);
    }
    if (durability == Durability::synced) sync_folder_of(path);
}

void create_file(const std::string& path, std::string_view content, mode_t mode) {
    DraftFile draft{path};
    draft.fill(content, mode, Durability::synced);
    if (!draft.create_destination()) throw os_error("create " + path);
    sync_folder_of(path);
}

void overwrite_file(const std::string& path, std::string_view content) {
    // Cut to length after writing, so that no reader finds it empty.
    const Fd fd = open_past_safe_links(path, O_WRONLY | O_CREAT | O_NONBLOCK, public_file);
    write_all(fd.get(), content, path);
    const auto size = static_cast<off_t>(content.size());
    if (stamp_of(fd.get()).size > size && ::ftruncate(fd.get(), size) != 0) throw os_error("write " + path);
}

void rename_file(const std::string& from, const std::string& to) {
    if (::rename(from.c_str(), to.c_str()) != 0) throw os_error(fmt::format("move {} to {}", from, to));
    sync_folder_of(to);
}

bool is_draft_name(std::string_view name) {
    return name.size() == draft_prefix.size() + draft_digits && name.starts_with(draft_prefix);
}

void remove_drafts(const std::string& folder) {
    for (const std::string& name : list_directory(folder)) {
        if (is_draft_name(name)) remove_file(absolute_path(name, folder));
    }
}

bool remove_file(const std::string& path) {
    const Place place{path};
    if (place.folder && ::unlinkat(place.folder.get(), place.name.c_str(), 0) == 0) return true;
    if (errno == ENOENT) return false;
    throw os_error("remove " + path);
}

void set_mode(const std::string& path, mode_t mode) {
    const Fd file = open_past_safe_links(path, O_RDONLY | O_NONBLOCK, 0);
    if (::fchmod(file.get(), mode) != 0) throw os_error("set the permissions of " + path);
}

bool file_exists(const std::string& path) {
    return ::access(path.c_str(), F_OK) == 0;
}

void match_owner(const std::string& path, const std::string& model) {
    struct stat wanted {};
    struct stat folder {};
    const Place place{path};
    if (::stat(model.c_str(), &wanted) != 0 || ::fstat(place.folder.get(), &folder) != 0) return;
    if (folder.st_uid != wanted.st_uid) return;
    std::ignore = ::fchownat(place.folder.get(), place.name.c_str(), wanted.st_uid, wanted.st_gid, AT_SYMLINK_NOFOLLOW);
}

std::string follow_safe_link(const std::string& path) {
    int links_left = 40;
    return resolve_links(absolute_path(path), links_left);
}

bool is_plain_file(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

bool is_link(const std::string& path) {
    struct stat status {};
    return ::lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
}

void make_directories(const std::string& path, mode_t mode) {
    if (file_exists(path)) return;
    if (const std::string parent = folder_of(path); parent != path) make_directories(parent, mode);
    if (::mkdir(path.c_str(), mode) != 0 && errno != EEXIST) throw os_error("create the folder " + path);
}

std::vector<std::string> list_directory(const std::string& path) {
    const std::unique_ptr<DIR, int (*)(DIR*)> folder{::opendir(path.c_str()), ::closedir};
    if (!folder && errno == ENOENT) return {};
    if (!folder) throw os_error("list " + path);
    std::vector<std::string> names;
    while (const dirent* entry = ::readdir(folder.get())) {
        const std::string_view name = entry->d_name;
        if (name != "." && name != "..") names.emplace_back(name);
    }
    std::sort(names.begin(), names.end());
    return names;
}

std::string current_directory() {
    std::array<char, PATH_MAX> path{};
    return ::getcwd(path.data(), path.size()) ? path.data() : "/";
}

std::string real_path(const std::string& path) {
    std::array<char, PATH_MAX> target{};
    if (::realpath(path.c_str(), target.data()) == nullptr) throw os_error("find " + path);
    return target.data();
}

std::string folder_of(const std::string& path) {
    const std::size_t slash = path.rfind('/');
    return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

std::string absolute_path(const std::string& path, const std::string& directory) {
    if (path.starts_with('/') || directory.empty()) return path;
    return directory + (directory.ends_with('/') ? "" : "/") + path;
}

std::string make_private_folder(const std::string& parent) {
    std::string path = parent + "/vpn-XXXXXX";
    if (::mkdtemp(path.data()) == nullptr) throw os_error("create a folder in " + parent);
    return path;
}

void remove_folder(const std::string& folder) noexcept {
    constexpr int open_folders = 8;
    const auto remove = [](const char* path, const struct stat*, int, FTW*) {
        ::remove(path);
        return 0;
    };
    // Without FTW_MOUNT: on an overlay of two file systems, a file seems to lie on another device than its folder.
    ::nftw(folder.c_str(), remove, open_folders, FTW_DEPTH | FTW_PHYS);
}

Fd lock_file(const std::string& path) {
    return take_file_lock(path, LOCK_EX);
}

Fd try_lock_file(const std::string& path) {
    return take_file_lock(path, LOCK_EX | LOCK_NB);
}

FileStamp stamp_of(int fd) {
    struct stat status {};
    if (::fstat(fd, &status) != 0) return {};
    return {status.st_ino, status.st_size, status.st_ctim.tv_sec * 1'000'000'000LL + status.st_ctim.tv_nsec};
}

}  // namespace vpn::platform
