#include "app/bench/traffic.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <random>

#include "core/base/text.hpp"
#include "crypto/random.hpp"
#include "platform/clock.hpp"

namespace vpn::app::bench {
namespace {

constexpr std::string_view bench_words =
    "the of and to in that is was for with as on be at by this had not are but from or have an they which one you were "
    "all there would their been has when who will more if out so said what about into than them can only other new "
    "some could time these two may then first any now such like over even most made after also many before must "
    "through network packet between because however government important different following information";

bool send_whole(const platform::Fd& socket, Bytes data) {
    return ::send(socket.get(), data.data(), data.size(), MSG_NOSIGNAL) == std::ssize(data);
}

bool receive_whole(const platform::Fd& socket, MutableBytes into) {
    return ::recv(socket.get(), into.data(), into.size(), MSG_WAITALL) == std::ssize(into);
}

/// Runs the other end of a measurement on a thread, and ends it by breaking the connection.
class OtherEnd {
public:
    template <typename Loop>
    OtherEnd(const SocketPair& sockets, Loop loop) : sockets_{sockets} {
        for (const int socket : {sockets.near.get(), sockets.far.get()}) {
            const int on = 1;
            const linger reset_on_close{.l_onoff = 1};  // or what is unsent would spill into the next run
            ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
            ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &reset_on_close, sizeof reset_on_close);
        }
        thread_ = std::jthread{loop};
    }
    ~OtherEnd() {
        ::shutdown(sockets_.near.get(), SHUT_RDWR);
        ::shutdown(sockets_.far.get(), SHUT_RDWR);
    }

private:
    const SocketPair& sockets_;
    std::jthread thread_;
};

/// `step` returns how much it did, or nothing positive if it failed.
template <typename Step>
Sample repeat_step(Duration length, CompetingLoad& load, Step step) {
    const auto repeat_for = [&](Duration period) {
        double count = 0;
        const Instant until = platform::now() + period;
        do {
            const auto done = step();
            if (done <= 0) throw Error{"the traffic stopped", ""};
            count += static_cast<double>(done);
        } while (platform::now() < until);
        return count;
    };
    repeat_for(length / 8);
    const Clocks start = read_clocks(load);
    const double count = repeat_for(length);
    const Clocks end = read_clocks(load);
    return {count, {end.seconds - start.seconds, std::max(end.cpu_seconds - start.cpu_seconds, 0.0)}};
}

}  // namespace

Buffer make_payload(Payload kind, std::size_t size) {
    Buffer payload;
    if (kind == Payload::random) {
        payload.resize(size);
        crypto::fill_random(payload);
        return payload;
    }
    const auto words = split(bench_words, ' ');
    std::minstd_rand random{crypto::random_below(1U << 30)};
    std::geometric_distribution<std::size_t> rank{0.05};
    while (payload.size() < size) Writer{payload}.text(words[rank(random) % words.size()]).text(" ");
    payload.resize(size);
    return payload;
}

Sample run_transfer(SocketPair sockets, Bytes payload, std::size_t write_size, Duration length, CompetingLoad& load) {
    const OtherEnd sender{sockets, [&] {
                              for (std::size_t at = 0; send_whole(sockets.near, payload.subspan(at, write_size));) {
                                  at = at + 2 * write_size <= payload.size() ? at + write_size : 0;
                              }
                          }};
    Buffer buffer(payload.size());
    return repeat_step(length, load, [&] { return ::recv(sockets.far.get(), buffer.data(), buffer.size(), 0); });
}

Sample run_requests(SocketPair sockets, Bytes request, Duration length, CompetingLoad& load) {
    const OtherEnd echo{sockets, [&] {
                            Buffer heard(request.size());
                            while (receive_whole(sockets.far, heard) && send_whole(sockets.far, heard)) {
                            }
                        }};
    Buffer reply(request.size());
    return repeat_step(length, load,
                       [&] { return send_whole(sockets.near, request) && receive_whole(sockets.near, reply) ? 1 : 0; });
}

}  // namespace vpn::app::bench
