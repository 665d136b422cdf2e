#include "platform/io/tcp_stream.hpp"

#include <random>

#include "tests/unit/support/private_network.hpp"

using namespace vpn;
using namespace vpn::platform;
using namespace vpn::test;

namespace {

struct StreamBench {
    PrivateNetwork network;
    FaultyKernel kernel;
    Fd listener = bound_socket("127.0.0.1:1000", SOCK_STREAM);
    TcpStream stream{connected_socket("127.0.0.1:1000"), kernel};
    Fd peer{::accept(listener.get(), nullptr, nullptr)};
    Buffer data = numbered_bytes(1000);
};

}  // namespace

TEST_SUITE("tcp" * doctest::skip(lacks_network_privilege())) {
    TEST_CASE_FIXTURE(StreamBench, "however the kernel cuts the writes, the stream is exactly the pieces taken") {
        std::mt19937 random{7};
        Buffer on_wire;
        kernel.on_send_stream = [&](int, std::span<const iovec> parts) {
            const std::size_t before = on_wire.size();
            std::size_t room = random() % 4 == 0 ? 0 : random() % 12000;
            for (const iovec& part : parts) {
                const std::size_t size = std::min(room, part.iov_len);
                Writer{on_wire}.bytes({static_cast<const std::uint8_t*>(part.iov_base), size});
                room -= size;
            }
            return on_wire.size() > before ? static_cast<long>(on_wire.size() - before) : -EAGAIN;
        };
        constexpr std::size_t limit = 3000;
        Buffer expected;
        std::size_t refused = 0;
        for (int round = 0; round < 500; ++round) {
            std::vector<Run> pieces(random() % 100);
            for (Run& piece : pieces) piece = {Bytes{data}.subspan(random() % 900, 1 + random() % 100), 100};
            const std::size_t taken = stream.write(pieces, limit);
            for (const Run& piece : std::span{pieces}.first(taken)) Writer{expected}.bytes(piece.data);
            refused += pieces.size() - taken;
            REQUIRE(stream.queued() < limit + 100);
            if (random() % 2 == 0) stream.flush();
        }
        while (stream.queued() > 0) stream.flush();
        CHECK(refused > 0);
        CHECK(on_wire == expected);
    }

    TEST_CASE_FIXTURE(StreamBench, "reading tells nothing yet from data from the end") {
        CHECK(remote_endpoint(stream.descriptor()) == endpoint_of("127.0.0.1:1000"));
        CHECK_FALSE(stream.read(data).ended);
        REQUIRE(::write(peer.get(), "abc", 3) == 3);
        REQUIRE(readable(stream.descriptor()));
        CHECK(stream.read(data).size == 3);
        peer = {};
        REQUIRE(readable(stream.descriptor()));
        const auto last = stream.read(data);
        CHECK(last.ended);
        CHECK(last.error == 0);
    }

    TEST_CASE_FIXTURE(StreamBench, "writing to a reset connection raises no signal and keeps no queue") {
        const std::array pieces{Run{data, data.size()}};
        stream.write(pieces, 1 << 20);
        REQUIRE(readable(peer.get()));
        peer = {};
        REQUIRE(readable(stream.descriptor()));
        CHECK(stream.read(data).error == ECONNRESET);
        CHECK(stream.write(pieces, 1 << 20) == 0);
        CHECK(stream.write_error() == EPIPE);
        CHECK(stream.queued() == 0);
    }
}
