#pragma once

#include <optional>
#include <vector>

#include "app/engine/loop.hpp"
#include "core/base/address.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

inline constexpr std::size_t dns_header_size = 12;
/// Far more than any question with its options, and little to keep for each that waits.
inline constexpr std::size_t largest_name_query = 4096;

/// `message` has a whole header.
inline bool is_dns_response(Bytes message) {
    return (message[2] & 0x80) != 0;
}

/// Answering a response would let one forged packet bounce between two servers for ever.
inline bool is_dns_query(Bytes message) {
    return message.size() >= dns_header_size && message.size() <= largest_name_query && !is_dns_response(message);
}

/// The response to `query` that has only this code to say.
Buffer turn_into_failure(Buffer query, int code);

/// Gathers one message from a TCP socket, where its length goes before it.
class FramedMessage {
public:
    /// Reads no further than the message's end. False if the connection has ended or failed.
    bool read_from(const platform::Fd& socket);
    /// Nothing until it is whole.
    std::optional<Buffer> take();

private:
    [[nodiscard]] std::size_t missing() const;

    Buffer bytes_;
};

/// False unless the socket takes all of it at once.
bool send_framed(const platform::Fd& socket, Bytes message);

struct NamePatience {
    Duration each = 1s;    ///< before the next server is tried; the last one has all the time that is left
    Duration in_all = 4s;  ///< under the 5 s after which the C library asks again
};

/// Puts one DNS query to servers in turn. Each is asked from a fresh socket and under a random id, both of
/// which a forger has to guess. A closed port, silence, or a server that says it cannot help leads to the next.
class NameExchange {
public:
    /// Gives an unbound non-blocking socket. Where it gives none or throws Error, that server is passed over.
    using OpenSocket = std::function<platform::Fd(Family)>;

    /// `query` has a whole header. `done` is called once, from the loop, and may destroy this. It is given the
    /// answer, under the query's own id, or else a SERVFAIL.
    NameExchange(asio::io_context& io, Buffer query, std::vector<Endpoint> servers, OpenSocket open_socket,
                 NamePatience patience, std::function<void(Bytes)> done, Transport transport = Transport::udp);

private:
    void ask_next();
    bool send_to(const Endpoint& server);
    Watch::Next read_answer();
    Watch::Next read_stream();
    void judge(MutableBytes answer);
    void finish(MutableBytes answer);

    asio::io_context& io_;
    Buffer query_;
    std::uint16_t own_id_;
    std::vector<Endpoint> servers_;
    std::size_t asked_ = 0;
    OpenSocket open_socket_;
    Duration patience_for_each_;
    Instant deadline_;
    std::function<void(Bytes)> done_;
    Transport transport_;
    FramedMessage partial_;
    platform::Fd socket_;
    std::optional<Watch> watch_;
    Timer timer_;
};

}  // namespace vpn::app
