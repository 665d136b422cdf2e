#include "platform/io/tcp_stream.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cerrno>

namespace vpn::platform {
namespace {

/// Bytes that the kernel holds beyond what is in flight are pure delay, and the price of a stalled connection.
constexpr int tcp_unsent_limit = 256 << 10;

}  // namespace

TcpStream::TcpStream(Fd socket, Kernel& kernel) : socket_{std::move(socket)}, kernel_{kernel} {
    ::fcntl(descriptor(), F_SETFL, O_NONBLOCK);
    kernel_.set_option(descriptor(), SOL_TCP, TCP_NODELAY, 1);
    kernel_.set_option(descriptor(), SOL_TCP, TCP_NOTSENT_LOWAT, tcp_unsent_limit);
}

std::size_t TcpStream::unsent() const {
    int in_kernel = 0;
    ::ioctl(descriptor(), SIOCOUTQNSD, &in_kernel);
    return queued() + static_cast<std::size_t>(in_kernel);
}

TcpStream::Read TcpStream::read(MutableBytes into) {
    const long result = kernel_.read(descriptor(), into);
    if (result > 0) return {.size = static_cast<std::size_t>(result)};
    if (result == -EAGAIN) return {};
    return {.ended = true, .error = static_cast<int>(-result)};
}

std::size_t TcpStream::write(std::span<const Run> runs, std::size_t queue_limit) {
    std::size_t sent = queued() == 0 ? send(runs) : 0;
    if (write_error_ != 0) return 0;

    std::size_t taken = 0;
    for (const Run& run : runs) {
        // The rest of a run that was begun must follow, or the peer would lose its place in the stream.
        if (sent == 0 && queued() >= queue_limit) break;
        const Bytes rest = run.data.subspan(std::min(sent, run.data.size()));
        sent -= run.data.size() - rest.size();
        queue_.insert(queue_.end(), rest.begin(), rest.end());
        ++taken;
    }
    return taken;
}

void TcpStream::flush() {
    if (queued() == 0) return;
    const Run waiting{Bytes{queue_}.subspan(flushed_), queued()};
    flushed_ += send({&waiting, 1});
    if (queued() == 0 || write_error_ != 0) {
        queue_ = Buffer{};  // most connections are idle most of the time
        flushed_ = 0;
    } else if (flushed_ >= queued()) {
        queue_.erase(queue_.begin(), queue_.begin() + static_cast<std::ptrdiff_t>(std::exchange(flushed_, 0)));
    }
}

/// Returns how many bytes the kernel took.
std::size_t TcpStream::send(std::span<const Run> runs) {
    std::array<iovec, 64> storage;
    std::size_t total = 0;
    while (!runs.empty() && write_error_ == 0) {
        const std::size_t count = std::min(runs.size(), storage.size());
        std::size_t offered = 0;
        for (std::size_t i = 0; i < count; ++i) {
            storage[i] = to_iovec(runs[i].data);
            offered += runs[i].data.size();
        }
        const long result = kernel_.send_stream(descriptor(), std::span{storage}.first(count));
        if (result < 0) {
            if (result != -EAGAIN) write_error_ = static_cast<int>(-result);
            break;
        }
        total += static_cast<std::size_t>(result);
        if (static_cast<std::size_t>(result) < offered) break;
        runs = runs.subspan(count);
    }
    return total;
}

}  // namespace vpn::platform
