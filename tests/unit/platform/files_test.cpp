#include "platform/files.hpp"
#include "platform/runtime_directory.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "platform/process/child.hpp"
#include "tests/unit/platform/host/support.hpp"

namespace vpn::platform {
using test::fails_with;

TEST_CASE("a created file has its mode and is never overwritten") {
    const TemporaryFolder folder;
    const std::string path = folder.file("key");
    create_file(path, "first", private_file);
    CHECK(fails_with("exists", [&] { create_file(path, "second", private_file); }));
    CHECK(read_file(path) == "first");
    struct stat status {};
    REQUIRE(::stat(path.c_str(), &status) == 0);
    CHECK((status.st_mode & 0777) == private_file);
    CHECK(list_directory(folder.path()) == std::vector<std::string>{"key"});
}

TEST_CASE("a write follows another user's link, anywhere on the way, only to what is theirs" *
          doctest::skip(::geteuid() != 0)) {
    const TemporaryFolder folder;
    const auto link = [&](const char* name, const char* target, uid_t owner) {
        REQUIRE(::symlink(target, folder.file(name).c_str()) == 0);
        REQUIRE(::lchown(folder.file(name).c_str(), owner, 0) == 0);
    };
    for (const char* name : {"ours", "theirs"}) make_directories(folder.file(name), 0700);
    REQUIRE(::chown(folder.file("theirs").c_str(), 1234, 0) == 0);
    create_file(folder.file("ours/file"), "kept", private_file);
    link("to-file", "ours/file", 1234);
    link("to-nothing", "ours/new", 1234);
    link("to-folder", "ours", 1234);
    link("to-own", "theirs", 1234);
    link("trusted", "to-file", 0);
    link("loop", "loop", 0);
    for (const char* path : {"to-file", "to-nothing", "to-folder/file", "trusted", "to-own/../to-file"}) {
        CHECK(fails_with("link of another user", [&] { open_for_writing(folder.file(path), false, private_file); }));
    }
    // As when the link takes a folder's place after the path has been checked.
    const std::string past_link = folder.file("to-folder/file");
    CHECK(fails_with("link of another user", [&] { replace_file(past_link, "lost", private_file); }));
    CHECK(fails_with("link of another user", [&] { create_file(past_link + "2", "new", private_file); }));
    CHECK(fails_with("link of another user", [&] { remove_file(past_link); }));
    CHECK(fails_with("link of another user", [&] { set_mode(past_link, public_file); }));
    CHECK(fails_with("symbolic link", [&] { follow_safe_link(folder.file("loop")); }));
    CHECK(read_file(folder.file("ours/file")) == "kept");
    CHECK(follow_safe_link(folder.file("to-own/./log")) == real_path(folder.file("theirs")) + "/log");
}

TEST_CASE("a write that fails half way leaves the old file and no draft") {
    const TemporaryFolder folder;
    const std::string path = folder.file("status");
    replace_file(path, "old", public_file);
    CHECK(fails_with("too large", [&] {
        compute_in_child([&] {
            ::signal(SIGXFSZ, SIG_IGN);
            const rlimit tiny{100, 100};
            ::setrlimit(RLIMIT_FSIZE, &tiny);
            replace_file(path, std::string(1000, 'x'), public_file);
            return Message{};
        });
    }));
    CHECK(read_file(path) == "old");
    CHECK(list_directory(folder.path()).size() == 1);
}

TEST_CASE("reading stops at the limit, also where the file has no end") {
    const TemporaryFolder folder;
    overwrite_file(folder.file("a"), std::string(9000, 'x'));
    CHECK(read_file(folder.file("a"), 9000).size() == 9000);
    CHECK(fails_with("larger than", [&] { read_file(folder.file("a"), 8999); }));
    CHECK(fails_with("larger than", [] { read_file("/dev/zero", 65536); }));
    CHECK(fails_with("not a folder", [&] { read_file(folder.path()); }));
    overwrite_file(folder.file("a"), "short");
    CHECK(read_file(folder.file("a")) == "short");
}

TEST_CASE("a lock excludes others until it is closed") {
    const TemporaryFolder folder;
    Fd lock = lock_file(folder.file("lock"));
    CHECK_FALSE(try_lock_file(folder.file("lock")));
    lock = {};
    CHECK(try_lock_file(folder.file("lock")));
}

TEST_CASE("a runtime folder that others could tamper with is refused") {
    const TemporaryFolder folder;
    const auto make_in = [](const std::string& root) {
        compute_in_child([&] {
            ::setenv("VPN_RUNTIME_DIR", root.c_str(), 1);
            make_runtime_directory();
            return Message{};
        });
    };
    CHECK_NOTHROW(make_in(folder.file("run")));
    REQUIRE(::symlink("run", folder.file("link").c_str()) == 0);
    CHECK(fails_with("only this user controls", [&] { make_in(folder.file("link")); }));
    REQUIRE(::chmod(folder.file("run").c_str(), 0777) == 0);
    CHECK(fails_with("only this user controls", [&] { make_in(folder.file("run")); }));
}

}  // namespace vpn::platform
