#include "app/tunnel/terminal.hpp"

#include <fcntl.h>
#include <poll.h>

#include "core/base/text.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

constexpr std::size_t max_typed_line = 4096;

}  // namespace

void Terminal::ask(std::string_view question, bool echo, AnswerHandler handler) {
    cancel();
    in_use_ = platform::Fd{::fcntl(device_.get(), F_DUPFD_CLOEXEC, 0)};
    termios mode{};
    if (::tcgetattr(in_use_.get(), &mode) != 0) throw platform::os_error("use the terminal");
    saved_mode_ = mode;
    mode.c_lflag |= ICANON | ECHONL;
    if (!echo) mode.c_lflag &= ~tcflag_t{ECHO};
    if (::tcsetattr(in_use_.get(), TCSANOW, &mode) != 0) throw platform::os_error("set up the terminal");

    platform::write_all(in_use_.get(), printable(question) + " ", "the terminal");
    handler_ = std::move(handler);
    watch_.emplace(io_, in_use_.get(), [this] {
        read_answer();
        return Watch::Next::wait;
    });
}

void Terminal::read_answer() {
    pollfd typed{.fd = in_use_.get(), .events = POLLIN};
    if (::poll(&typed, 1, 0) <= 0) return;
    // The terminal gives one line to a read, so later answers that were typed ahead stay there.
    crypto::SecretText line(max_typed_line, 0);
    const ssize_t count = ::read(in_use_.get(), line.data(), line.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count <= 0) throw Error{"the terminal gave no answer", "", ExitCode::bad_config};
    line.resize(static_cast<std::size_t>(count));
    while (line.ends_with('\n') || line.ends_with('\r')) line.pop_back();

    const AnswerHandler handler = std::move(handler_);
    cancel();
    handler(std::move(line));
}

void Terminal::cancel() {
    watch_.reset();
    if (saved_mode_) ::tcsetattr(in_use_.get(), TCSANOW, &*saved_mode_);
    saved_mode_.reset();
    in_use_ = {};
    handler_ = {};
}

}  // namespace vpn::app
