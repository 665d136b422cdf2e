#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "core/base/bytes.hpp"
#include "platform/fd.hpp"

namespace vpn::platform {

struct Message {
    Buffer bytes;
    std::vector<Fd> fds;
};

/// One end of a line between two processes that carries whole messages, descriptors included. It blocks.
class Pipe {
public:
    static constexpr std::size_t max_bytes = std::size_t{32} << 20;
    static constexpr std::size_t max_fds = 128;

    static std::pair<Pipe, Pipe> make_pair();

    /// False if the other end has gone.
    bool send(const Message& message);
    /// Nothing if the other end has gone, or has sent what is no message. Descriptors for which this process has no
    /// room are missing.
    std::optional<Message> receive();

    [[nodiscard]] int fd() const { return socket_.get(); }
    void close() { socket_ = Fd{}; }

private:
    explicit Pipe(Fd socket) : socket_{std::move(socket)} {}
    bool send_part(Bytes bytes, const std::vector<Fd>& fds);
    bool receive_part(MutableBytes out, std::vector<Fd>& fds);

    Fd socket_;
};

}  // namespace vpn::platform
