#pragma once

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace vpn::platform {

/// The one owner of a file descriptor.
class Fd {
public:
    Fd() = default;
    explicit Fd(int fd) noexcept : fd_{fd} {}
    Fd(Fd&& other) noexcept : fd_{other.release()} {}
    Fd& operator=(Fd other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Fd() {
        if (fd_ >= 0) ::close(fd_);
    }

    [[nodiscard]] int get() const noexcept { return fd_; }
    int release() noexcept { return std::exchange(fd_, -1); }
    explicit operator bool() const noexcept { return fd_ >= 0; }

private:
    int fd_ = -1;
};

/// Makes a system call, and again for as long as a signal interrupts it.
template <typename Call>
auto uninterrupted(Call call) {
    while (true) {
        if (const auto result = call(); result >= 0 || errno != EINTR) return result;
    }
}

}  // namespace vpn::platform
