#pragma once

#include <sys/resource.h>

#include <asio/io_context.hpp>

#include "app/names/name_exchange.hpp"
#include "platform/clock.hpp"
#include "tests/unit/support/private_network.hpp"

namespace vpn::test {

/// Longer than any test, so that what happens cannot be due to a time limit.
inline constexpr app::NamePatience endless_patience{1h, 1h};

/// For the A records of secret.example.
inline Buffer dns_query(std::uint16_t id = 0x1234) {
    Buffer query;
    Writer{query}.u16(id).u16(0x0100).u16(1).u16(0).u32(0).text("\6secret\7example").u8(0).u16(1).u16(1);
    return query;
}

inline Buffer dns_response(Buffer query, std::uint8_t code = 0) {
    query[2] |= 0x80;
    query[3] = 0x80 | code;
    return query;
}

struct Datagram {
    Buffer data;
    Endpoint from;
};

/// Lets the process open only `count` more descriptors for a while.
class FewDescriptors {
public:
    explicit FewDescriptors(int count) {
        ::getrlimit(RLIMIT_NOFILE, &usual_);
        const platform::Fd next{::dup(STDOUT_FILENO)};
        const rlimit few{static_cast<rlim_t>(next.get() + count), usual_.rlim_max};
        ::setrlimit(RLIMIT_NOFILE, &few);
    }
    ~FewDescriptors() { ::setrlimit(RLIMIT_NOFILE, &usual_); }

private:
    rlimit usual_{};
};

/// A loop and two name servers, which the test plays, in a network of their own.
struct NameServers {
    PrivateNetwork network;
    asio::io_context io;
    platform::Fd first = bound_socket("127.0.1.1:53");
    platform::Fd second = bound_socket("[::1]:53");
    const Endpoint closed_port = endpoint_of("127.0.1.3:53");
    const Endpoint no_route = endpoint_of("192.0.2.1:53");
    std::vector<Endpoint> servers{endpoint_of("127.0.1.1:53"), endpoint_of("[::1]:53")};

    /// Returns how many handlers ran.
    std::size_t run_for(Duration length) {
        io.restart();
        return io.run_for(length);
    }
    void run_until(const std::function<bool()>& condition) {
        const Instant deadline = platform::now() + 20s;
        while (!condition()) {
            if (platform::now() > deadline) FAIL("it never happened");
            run_for(1ms);
        }
    }
    void await(const platform::Fd& socket) {
        run_until([&] { return readable(socket.get(), 0); });
    }
    bool stays_quiet(const platform::Fd& socket) {
        run_for(30ms);
        return !readable(socket.get(), 0);
    }
    Datagram take(const platform::Fd& socket) {
        await(socket);
        Buffer data(65536);
        platform::SocketAddress from;
        socklen_t size = from.size();
        data.resize(static_cast<std::size_t>(::recvfrom(socket.get(), data.data(), data.size(), 0, from.get(), &size)));
        return {data, from.endpoint()};
    }
    static void answer(const platform::Fd& server, const Datagram& query, std::uint8_t code = 0) {
        send_to(server.get(), query.from.to_string(), dns_response(query.data, code));
    }
};

}  // namespace vpn::test
