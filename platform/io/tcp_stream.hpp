#pragma once

#include "core/base/run.hpp"
#include "platform/fd.hpp"
#include "platform/io/kernel.hpp"

namespace vpn::platform {

/// A connected, non-blocking TCP socket and the bytes that it has not yet taken. Reading is independent of writing;
/// writers must take turns.
class TcpStream {
public:
    struct Read {
        std::size_t size = 0;
        bool ended = false;
        int error = 0;  ///< why it ended; zero if the peer closed it
    };

    explicit TcpStream(Fd socket, Kernel& kernel = Kernel::real());

    [[nodiscard]] int descriptor() const { return socket_.get(); }

    Read read(MutableBytes into);

    /// Sends or queues the leading runs, each whole or not at all, and returns how many. A run is refused if
    /// `queue_limit` bytes are waiting before it, or the connection has failed.
    std::size_t write(std::span<const Run> runs, std::size_t queue_limit);
    /// Sends what it can of the queue.
    void flush();
    [[nodiscard]] std::size_t queued() const { return queue_.size() - flushed_; }
    /// The queue, and what the kernel has not sent even once.
    [[nodiscard]] std::size_t unsent() const;
    /// The errno with which writing failed, or zero. Nothing is queued from then on.
    [[nodiscard]] int write_error() const { return write_error_; }

private:
    std::size_t send(std::span<const Run> runs);

    Fd socket_;
    Kernel& kernel_;
    Buffer queue_;
    std::size_t flushed_ = 0;
    int write_error_ = 0;
};

}  // namespace vpn::platform
