#include "app/engine/worker.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

constexpr Duration tcp_linger_time = 1s;

}  // namespace

void Worker::add_tcp(std::shared_ptr<TcpLink> link, Buffer leftover, std::size_t largest_packet) {
    thread_.post([this, link = std::move(link), leftover = std::move(leftover), largest_packet] {
        Connection& connection = connections_[link->path().link];
        connection.link = link;
        connection.deframer = TcpDeframer{largest_packet};
        connection.leftover = leftover;
        try {
            connection.watch.emplace(thread_.context(), link->descriptor(), [&] { return read_tcp(connection); });
        } catch (const std::system_error& error) {
            end(connection, platform::describe_errno(error.code().value()));
        }
    });
}

void Worker::flush_tcp(LinkId link) {
    thread_.post([this, link] {
        if (const auto found = connections_.find(link); found != connections_.end()) flush(found->second);
    });
}

void Worker::close_tcp(LinkId link) {
    thread_.post([this, link] {
        const auto found = connections_.find(link);
        if (found == connections_.end()) return;
        Connection& connection = found->second;
        connection.link->shut();
        connection.linger.emplace(thread_.context(), [this, link] { connections_.erase(link); });
        connection.linger->set_after(tcp_linger_time);
        flush(connection);
    });
}

Watch::Next Worker::read_tcp(Connection& connection) {
    const MutableBytes buffer = tcp_buffer_.bytes();
    const std::size_t held = connection.deframer.restore(buffer);
    const MutableBytes room = buffer.subspan(held, tcp_read_size);

    platform::TcpStream::Read read{.size = std::min(connection.leftover.size(), room.size())};
    if (read.size > 0) {
        std::copy_n(connection.leftover.begin(), read.size, room.begin());
        connection.leftover = to_buffer(Bytes{connection.leftover}.subspan(read.size));
    } else {
        read = connection.link->read(room);
    }
    if (read.ended) {
        end(connection, read.error != 0 ? platform::describe_errno(read.error) : "connection closed by peer");
        return Watch::Next::pause;
    }
    if (read.size == 0 || connection.linger) return Watch::Next::wait;
    moderator_.read_from_network(read.size);

    const std::optional<MutableBytes> frames = connection.deframer.take_frames(buffer.first(held + read.size));
    if (!frames) {
        end(connection, "bad packet length: the peer does not speak this protocol, or has a larger tun-mtu");
        return Watch::Next::pause;
    }
    const Arrival arrival{connection.link->path(), *frames};
    if (!frames->empty()) forwarder_.from_network({&arrival, 1}, platform::now());
    return read.size == room.size() ? Watch::Next::again : Watch::Next::wait;
}

void Worker::flush(Connection& connection) {
    const TcpLink::Flushed flushed = connection.link->flush();
    if (!flushed.all) {
        connection.watch->when_writable([this, &connection] { flush(connection); });
    } else if (connection.linger) {
        // Closing with input unread would reset the connection, and could cost the peer our last words.
        connection.link->read(tcp_buffer_.bytes());
        end(connection, {});
    } else if (flushed.error != 0) {
        // The peer's own last words may say why it left.
        const LinkId link = connection.link->path().link;
        read_tcp(connection);
        if (connections_.contains(link)) end(connection, platform::describe_errno(flushed.error));
    }
}

/// Destroys the connection.
void Worker::end(Connection& connection, std::string reason) {
    const Path path = connection.link->path();
    const bool closed_by_us = connection.linger.has_value();
    connection.link->shut();
    connections_.erase(path.link);
    if (!closed_by_us) shared_.inbox.link_down(path, std::move(reason));
}

}  // namespace vpn::app
