#pragma once

#include <termios.h>

#include <functional>
#include <optional>
#include <string_view>

#include "app/engine/loop.hpp"
#include "crypto/secret.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

/// Asks one question at a time without holding up the loop, and always leaves the terminal as it found it.
class Terminal {
public:
    using AnswerHandler = std::function<void(crypto::SecretText)>;

    /// `device` may be empty, or become so.
    Terminal(asio::io_context& io, const platform::Fd& device) : io_{io}, device_{device} {}
    ~Terminal() { cancel(); }

    [[nodiscard]] bool is_present() const { return static_cast<bool>(device_); }
    /// Replaces any open question. If the input ends instead of a line, an Error is thrown on the loop.
    void ask(std::string_view question, bool echo, AnswerHandler handler);
    void cancel();

private:
    void read_answer();

    asio::io_context& io_;
    const platform::Fd& device_;
    platform::Fd in_use_;  ///< a copy, as the original is closed when a daemon lets its starter go
    std::optional<termios> saved_mode_;
    std::optional<Watch> watch_;
    AnswerHandler handler_;
};

}  // namespace vpn::app
