#pragma once

#include <optional>
#include <vector>

#include "app/engine/loop.hpp"
#include "core/base/address.hpp"
#include "platform/fd.hpp"

namespace vpn::app {

inline constexpr std::size_t dns_header_size = 12;

/// `message` has a whole header.
inline bool is_dns_response(Bytes message) {
    return (message[2] & 0x80) != 0;
}

struct NamePatience {
    Duration each = 1s;    ///< before the next server is tried; the last one has all the time that is left
    Duration in_all = 4s;  ///< under the 5 s after which the C library asks again
};

/// Puts one DNS query to servers in turn, over UDP. Each is asked from a fresh socket and under a random id, both of
/// which a forger has to guess. A closed port, silence, or a server that says it cannot help leads to the next.
class NameExchange {
public:
    /// Gives an unbound non-blocking UDP socket. Where it gives none or throws Error, that server is passed over.
    using OpenSocket = std::function<platform::Fd(Family)>;

    /// `query` has a whole header. `done` is called once, from the loop, and may destroy this. It is given the
    /// answer, under the query's own id, or else a SERVFAIL.
    NameExchange(asio::io_context& io, Buffer query, std::vector<Endpoint> servers, OpenSocket open_socket,
                 NamePatience patience, std::function<void(Bytes)> done);

private:
    void ask_next();
    bool send_to(const Endpoint& server);
    Watch::Next read_answer();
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
    platform::Fd socket_;
    std::optional<Watch> watch_;
    Timer timer_;
};

}  // namespace vpn::app
