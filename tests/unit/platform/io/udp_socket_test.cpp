#include "platform/io/udp/udp_socket.hpp"
#include "core/base/format.hpp"

#include <netinet/udp.h>

#include "platform/io/buffers.hpp"
#include "platform/io/udp/path_limits.hpp"
#include "platform/io/udp/udp_batch.hpp"
#include "tests/unit/support/private_network.hpp"

using namespace vpn;
using namespace vpn::platform;
using namespace vpn::test;

namespace {

bool has_control(msghdr& message, int level, int type) {
    for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr; item = CMSG_NXTHDR(&message, item)) {
        if (item->cmsg_level == level && item->cmsg_type == type) return true;
    }
    return false;
}

bool asks_for_gso(mmsghdr& message) {
    return has_control(message.msg_hdr, SOL_UDP, UDP_SEGMENT);
}

/// A socket under test, and a plain one on port 2000 that takes either family.
struct UdpBench {
    PrivateNetwork network;
    LoggedLines logged;
    FaultyKernel kernel;
    Fd peer = bound_socket("[::]:2000");
    Endpoint to = endpoint_of("127.0.0.1:2000");
    Buffer data = numbered_bytes(10 * 1000 + 300);
    std::vector<Run> one_run{{data, 1000}};

    UdpSocket open(UdpOptions options = {}, std::string_view local = "0.0.0.0:1000") {
        return UdpSocket{bound_socket(local), options, kernel};
    }

    void expect(const std::vector<Run>& runs) const {
        for (const Run& run : runs) {
            for (std::size_t at = 0; at < run.data.size(); at += run.stride) {
                REQUIRE(receive(peer.get()) ==
                        to_buffer(run.data.subspan(at, std::min(run.stride, run.data.size() - at))));
            }
        }
        CHECK_FALSE(readable(peer.get(), 0));
    }

    [[nodiscard]] Endpoint source_of_next() const {
        REQUIRE(readable(peer.get()));
        SocketAddress from;
        socklen_t size = from.size();
        ::recvfrom(peer.get(), nullptr, 0, MSG_PEEK, from.get(), &size);
        return from.endpoint();
    }
};

}  // namespace

TEST_SUITE("udp" * doctest::skip(lacks_network_privilege())) {
    TEST_CASE_FIXTURE(UdpBench, "a run is one GSO message, and a lone datagram does not ask for GSO") {
        std::vector<bool> segmented;
        kernel.on_send = [&](int, std::span<mmsghdr> messages) {
            for (mmsghdr& message : messages) segmented.push_back(asks_for_gso(message));
            return 0;
        };
        const std::vector<Run> runs{{data, 1000}, {Bytes{data}.first(70), 70}, {Bytes{data}.first(9), 50}};
        CHECK(open().send(to, {}, runs).dropped == 0);
        CHECK(segmented == std::vector{true, false, false});
        expect(runs);
    }

    TEST_CASE_FIXTURE(UdpBench, "without GSO and GRO, switched off or missing, every datagram still arrives") {
        UdpOptions options;
        SUBCASE("switched off") {
            options.offloads = Offloads::none();
        }
        SUBCASE("missing") {
            kernel.on_option = [](int level, int) { return level == SOL_UDP ? -ENOPROTOOPT : 0; };
        }
        kernel.on_send = [](int, std::span<mmsghdr> messages) {
            CHECK(std::none_of(messages.begin(), messages.end(), asks_for_gso));
            return 0;
        };
        UdpSocket socket = open(options);
        CHECK_FALSE(socket.gso());
        CHECK_FALSE(socket.gro());
        const std::vector<Run> runs(20, one_run[0]);  // more than one sendmmsg takes
        CHECK(socket.send(to, {}, runs).dropped == 0);
        expect(runs);
    }

    TEST_CASE_FIXTURE(UdpBench,
                      "a refusal of GSO loses nothing, is remembered for that peer only, and is logged once") {
        for (const int error : {EIO, EINVAL, EMSGSIZE}) {
            CAPTURE(error);
            int attempts = 0;
            kernel.on_send = [&](int, std::span<mmsghdr> messages) {
                return asks_for_gso(messages[0]) && ++attempts > 0 ? -error : 0;
            };
            UdpSocket socket = open();
            const auto lines_before = logged.count("no GSO");
            for (int round = 0; round < 3; ++round) {
                CHECK(socket.send(to, {}, one_run).dropped == 0);
                expect(one_run);
            }
            CHECK(attempts == 1);
            CHECK(socket.gso() == (error != EIO));

            CHECK(socket.send(endpoint_of("127.0.0.2:2000"), {}, one_run).dropped == 0);
            expect(one_run);
            CHECK(attempts == 2);
            CHECK(logged.count("no GSO") == lines_before + 1);
        }
    }

    TEST_CASE_FIXTURE(UdpBench,
                      "datagrams over the path MTU are fragmented, the MTU is told, and smaller ones keep GSO") {
        std::size_t headers = 28;
        SUBCASE("the device's, IPv4") {
            shell("ip link set lo mtu 1400");
        }
        SUBCASE("the device's, IPv6") {
            shell("ip link set lo mtu 1400");
            to = endpoint_of("[::1]:2000");
            headers = 48;
        }
        SUBCASE("the route's") {
            shell("ip route replace table local local 127.0.0.1 dev lo mtu 1400");
        }
        UdpSocket socket = open({}, "[::]:1000");
        const std::vector<Run> large{{data, 1400 - headers + 30}};
        const auto sent = socket.send(to, {}, large);
        CHECK(sent.dropped == 0);
        CHECK(sent.path_mtu == 1400);
        expect(large);

        std::size_t messages_sent = 0;
        kernel.on_send = [&](int, std::span<mmsghdr> messages) {
            messages_sent += messages.size();
            return 0;
        };
        const std::vector<Run> fitting{{data, 1400 - headers}};
        CHECK(socket.send(to, {}, fitting).path_mtu == 0);
        CHECK(messages_sent == 1);
        expect(fitting);
    }

    TEST_CASE_FIXTURE(UdpBench, "the path MTU follows the socket's mark, and is zero without a route") {
        const IpAddress far = IpAddress::parse("198.51.100.1").value();
        CHECK(path_mtu(peer.get(), far) == 0);
        shell(
            "ip route add default dev lo mtu 1300; ip route add default dev lo mtu 1350 table 7;"
            "ip rule add fwmark 7 table 7");
        CHECK(path_mtu(peer.get(), far) == 1300);
        REQUIRE(kernel.set_option(peer.get(), SOL_SOCKET, SO_MARK, 7) == 0);
        CHECK(path_mtu(peer.get(), far) == 1350);
    }

    TEST_CASE_FIXTURE(UdpBench, "after a partial sendmmsg the rest is sent, and only a message that fails is skipped") {
        const std::vector<Run> runs{{data, 1000}, {Bytes{data}.first(30), 10}, {data, 900}, {data, 800}};
        kernel.on_send = [](int socket, std::span<mmsghdr> messages) {
            if (messages[0].msg_hdr.msg_iov->iov_len == 30) return long{-EPERM};
            return Kernel::real().send_messages(socket, messages.first(1));
        };
        CHECK(open().send(to, {}, runs).dropped == 3);
        expect({runs[0], runs[2], runs[3]});
    }

    TEST_CASE_FIXTURE(UdpBench, "other errors cost their packets and one log line, and leave GSO on") {
        UdpSocket socket = open({.hear_icmp = true});
        for (const int error : {EPERM, ENETUNREACH, EHOSTUNREACH, ENETDOWN, ECONNREFUSED, ENOMEM, EACCES, ENOBUFS}) {
            CAPTURE(error);
            const auto lines_before = logged.count("cannot send to 127.0.0.1:2000");
            kernel.on_send = [&](int, std::span<mmsghdr>) { return -error; };
            CHECK(socket.send(to, {}, one_run).dropped == 11);
            CHECK(socket.send(to, {}, one_run).dropped == 11);
            CHECK(logged.count("cannot send to 127.0.0.1:2000") == lines_before + (error == ENOBUFS ? 0 : 1));
        }
        kernel.on_send = [](int, std::span<mmsghdr> messages) { return asks_for_gso(messages[0]) ? 0 : -EPERM; };
        CHECK(socket.send(to, {}, one_run).dropped == 0);
        expect(one_run);
    }

    TEST_CASE_FIXTURE(UdpBench, "a kernel that refuses everything as invalid ends in loss, not in a loop") {
        kernel.on_send = [](int, std::span<mmsghdr>) { return -EINVAL; };
        CHECK(open({.hear_icmp = true}).send(to, to.address, one_run).dropped == 11);
    }

    TEST_CASE_FIXTURE(UdpBench, "a full send buffer is waited for once, and then costs packets") {
        int refusals = 1;
        kernel.on_send = [&](int, std::span<mmsghdr>) { return refusals-- > 0 ? -EAGAIN : 0; };
        UdpSocket socket = open();
        CHECK(socket.send(to, {}, one_run).dropped == 0);
        expect(one_run);
        refusals = 1000;
        CHECK(socket.send(to, {}, std::vector<Run>(3, one_run[0])).dropped == 33);
    }

    TEST_CASE_FIXTURE(UdpBench, "a peer that never answers ARP fills the send buffer without blocking the sender") {
        shell(
            "ip link add type veth; ip address add 10.1.0.1/24 dev veth0; ip link set veth0 up; ip link set veth1 up");
        UdpSocket socket = open();
        size_socket_buffers(socket.descriptor(), Transport::udp, {.send = 16 << 10});
        CHECK(socket.send(endpoint_of("10.1.0.2:9"), {}, std::vector<Run>(30, one_run[0])).dropped > 0);
    }

    TEST_CASE_FIXTURE(UdpBench,
                      "behind a slow link bulk is shed long before the send buffer fills, and a keystroke is not") {
        shell("tc qdisc add dev lo root tbf rate 8kbit burst 2k limit 10m");
        UdpSocket socket = open();
        size_socket_buffers(socket.descriptor(), Transport::udp);
        while (socket.offer(to, {}, one_run).dropped == 0) ::poll(nullptr, 0, 2);
        CHECK(socket.offer(to, {}, std::vector<Run>{{Bytes{data}.first(100), 100}}).dropped == 0);
        CHECK(socket.send(to, {}, one_run).dropped == 0);
    }

    TEST_CASE_FIXTURE(UdpBench, "a peer that keeps changing its port is shed all the same") {
        shell("tc qdisc add dev lo root tbf rate 8kbit burst 2k limit 10m");
        UdpSocket socket = open();
        size_socket_buffers(socket.descriptor(), Transport::udp);
        for (; socket.offer(to, {}, one_run).dropped == 0; ++to.port) ::poll(nullptr, 0, 2);
        CHECK(socket.send(to, {}, one_run).dropped == 0);
    }

    TEST_CASE_FIXTURE(UdpBench, "the kernel's receipts tell a peer on a fast link from one on a slow link") {
        shell(
            "ip link add type veth; ip address add 10.1.0.1/24 dev veth0; ip link set veth0 up; ip link set veth1 up;"
            "ip neighbour add 10.1.0.2 lladdr 02:00:00:00:00:02 dev veth0;"
            "tc qdisc add dev veth0 root tbf rate 8kbit burst 2k limit 10m");
        std::string_view local = "[::]:1000";
        SUBCASE("an IPv4 socket") {
            local = "0.0.0.0:1000";
        }
        SUBCASE("IPv4 on an IPv6 socket") {}
        SUBCASE("IPv6") {
            to = endpoint_of("[::1]:2000");
        }
        UdpSocket socket = open({}, local);
        size_socket_buffers(socket.descriptor(), Transport::udp);
        const auto run_for_peer = [&](std::uint64_t handle) {
            std::vector<Run> runs = one_run;
            runs[0].peer = handle;
            return runs;
        };
        while (socket.offer(endpoint_of("10.1.0.2:9"), {}, run_for_peer(1)).dropped == 0) ::poll(nullptr, 0, 2);
        for (int turn = 0; turn < 12; ++turn) {
            CAPTURE(turn);
            // A send that fails must not confuse the numbering.
            if (turn == 6) REQUIRE(socket.offer(endpoint_of("203.0.113.1:9"), {}, run_for_peer(2)).dropped > 0);
            REQUIRE(socket.offer(to, {}, one_run).dropped == 0);
            expect(one_run);
            ::poll(nullptr, 0, 10);
        }

        // Unread receipts would wake the worker for ever.
        UdpBatch batch;
        REQUIRE(socket.offer(endpoint_of("127.0.0.2:2000"), {}, run_for_peer(3)).dropped == 0);
        pollfd errors{socket.descriptor(), 0, 0};
        REQUIRE(::poll(&errors, 1, 0) == 1);
        socket.receive(batch);
        CHECK(::poll(&errors, 1, 0) == 0);
    }

    TEST_CASE_FIXTURE(UdpBench, "replies leave from the address that was reached, until the host loses it") {
        std::string_view bound = "[::]:1000";
        std::string address = "10.9.0.1";
        SUBCASE("IPv4") {
            bound = "0.0.0.0:1000";
        }
        SUBCASE("IPv4 on an IPv6 socket") {}
        SUBCASE("IPv6") {
            address = "fd09::1";
            to = endpoint_of("[::1]:2000");
        }
        const IpAddress reached = IpAddress::parse(address).value();
        shell(fmt::format("ip address add {} dev lo {}", Network::host(reached), reached.is_v4() ? "" : "nodad"));
        // An IPv6 address becomes reachable a moment later.
        shell(fmt::format("until ip route show table all | grep -q 'local {} '; do sleep 0.01; done", reached));
        UdpSocket socket = open({.learn_local_address = true}, bound);
        send_to(bound_socket(Endpoint{to.address, 3000}.to_string()).get(), Endpoint{reached, 1000}.to_string(), data);
        REQUIRE(readable(socket.descriptor()));
        UdpBatch batch;
        socket.receive(batch);
        REQUIRE(batch.arrivals().size() == 1);
        CHECK(batch.arrivals()[0].from == Endpoint{to.address, 3000});
        CHECK(batch.arrivals()[0].to == reached);

        CHECK(socket.send(to, reached, one_run).dropped == 0);
        CHECK(source_of_next().address == reached);
        expect(one_run);

        shell(fmt::format("ip address del {} dev lo", Network::host(reached)));
        CHECK(socket.send(to, reached, one_run).dropped == 0);
        CHECK(source_of_next().address == to.address);
        expect(one_run);
        CHECK(logged.count("no GSO") == 0);
    }

    TEST_CASE_FIXTURE(UdpBench, "a closed port is heard of, spoils no later send, and leaves the socket quiet") {
        UdpSocket socket = open({.hear_icmp = true}, "[::]:1000");
        UdpBatch batch;
        for (const char* closed : {"127.0.0.1:9", "[::1]:9"}) {
            // Even on loopback, a busy kernel may discard an ICMP error.
            for (int tries = 1;; ++tries) {
                socket.send(endpoint_of(closed), {}, one_run);
                if (readable(socket.descriptor(), 100)) break;
                REQUIRE(tries < patience_ms / 100);
            }
            CHECK(socket.send(to, {}, one_run).dropped == 0);
            expect(one_run);
            CHECK(socket.receive(batch).port_closed);
            CHECK_FALSE(readable(socket.descriptor(), 0));
        }
    }

    TEST_CASE_FIXTURE(UdpBench, "a shared socket hears no ICMP") {
        UdpSocket socket = open();
        socket.send(endpoint_of("127.0.0.1:9"), {}, one_run);
        CHECK_FALSE(readable(socket.descriptor(), 0));
    }

    TEST_CASE_FIXTURE(UdpBench, "GRO brings a run in one piece with its stride, and a lone datagram without") {
        UdpSocket sender = open();
        UdpSocket receiver = open({.learn_local_address = true}, "[::]:3000");
        const Buffer full = numbered_bytes(44 * 1472);
        sender.send(endpoint_of("127.0.0.1:3000"), {}, std::vector<Run>{{full, 1472}, {Bytes{data}.first(5), 5}});
        UdpBatch batch;
        REQUIRE(readable(receiver.descriptor()));
        receiver.receive(batch);
        REQUIRE(batch.arrivals().size() == 2);
        CHECK(to_buffer(batch.arrivals()[0].data) == full);
        CHECK(batch.arrivals()[0].stride == 1472);
        CHECK(batch.arrivals()[1].stride == 0);
    }

    TEST_CASE_FIXTURE(UdpBench, "many slots are offered while reads are small, and few while they are large") {
        UdpSocket sender = open();
        UdpSocket receiver = open({}, "0.0.0.0:3000");
        UdpBatch batch;
        std::size_t offered = 0;
        kernel.on_receive = [&](int, std::span<mmsghdr> messages) {
            offered = messages.size();
            return 0;
        };
        const auto pass = [&](std::size_t count, const Run& run) {
            sender.send(endpoint_of("127.0.0.1:3000"), {}, std::vector<Run>(count, run));
            while (count > 0) {
                REQUIRE(readable(receiver.descriptor()));
                receiver.receive(batch);
                for (const UdpArrival& arrival : batch.arrivals())
                    REQUIRE(to_buffer(arrival.data) == to_buffer(run.data));
                count -= batch.arrivals().size();
            }
        };
        pass(300, {Bytes{data}.first(64), 64});
        CHECK(offered == UdpBatch::max_slots);
        const Buffer full = numbered_bytes(64000);
        pass(80, {full, 1400});
        CHECK(offered == 2);
    }

    TEST_CASE_FIXTURE(UdpBench, "a read that was cut short is dropped and counted, and errors leave the batch empty") {
        UdpSocket socket = open();
        UdpBatch batch;
        const Fd sender = bound_socket("0.0.0.0:0");
        for (const int flag : {0, int{MSG_TRUNC}, int{MSG_CTRUNC}, 0}) {
            kernel.on_receive = [&](int fd, std::span<mmsghdr> messages) {
                const long count = Kernel::real().receive_messages(fd, messages);
                messages[0].msg_hdr.msg_flags |= flag;
                return count;
            };
            send_to(sender.get(), "127.0.0.1:1000", data);
            REQUIRE(readable(socket.descriptor()));
            socket.receive(batch);
            CHECK(batch.arrivals().size() == (flag == 0 ? 1 : 0));
        }
        CHECK(socket.receive_drops() == 2);

        kernel.on_receive = [](int, std::span<mmsghdr>) { return -ENOMEM; };
        CHECK_FALSE(socket.receive(batch).more);
        CHECK_FALSE(socket.receive(batch).more);
        CHECK(batch.arrivals().empty());
        CHECK(logged.count("UDP reported") == 1);
    }

    TEST_CASE_FIXTURE(UdpBench, "buffers are forced past the system's cap, and overflows are counted") {
        UdpSocket socket = open();
        CHECK(size_socket_buffers(socket.descriptor(), Transport::udp, {.receive = 64 << 20}).receive == 64 << 20);
        size_socket_buffers(socket.descriptor(), Transport::udp, {.receive = 4096});
        const Fd sender = bound_socket("0.0.0.0:0");
        for (int i = 0; i < 20; ++i) send_to(sender.get(), "127.0.0.1:1000", data);
        CHECK(socket.receive_drops() > 10);
    }
}

TEST_CASE("GSO limits expire, and are bounded in number") {
    SegmentLimits limits;
    const IpAddress first = IpAddress::parse("10.0.0.0").value();
    const Instant start{1h};
    limits.set(first, {1372, 1400}, start);
    CHECK(limits.find(first, start + SegmentLimits::lifetime - 1s).value().largest_segment == 1372);
    CHECK_FALSE(limits.find(first.plus(1), start));
    CHECK_FALSE(limits.find(first, start + SegmentLimits::lifetime));
    CHECK(limits.empty());

    for (std::size_t i = 0; i <= SegmentLimits::capacity; ++i) limits.set(first.plus(static_cast<long>(i)), {}, start);
    CHECK_FALSE(limits.find(first, start));
}
