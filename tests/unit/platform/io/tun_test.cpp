#include "platform/io/tun.hpp"

#include <linux/if_tun.h>

#include "core/base/error.hpp"
#include "platform/io/tun_device.hpp"
#include "tests/unit/support/private_network.hpp"

using namespace vpn;
using namespace vpn::platform;
using namespace vpn::test;

namespace {

struct TunBench {
    PrivateNetwork network;
    LoggedLines logged;
    FaultyKernel kernel;
    TunBatch batch;
    Fd application = bound_socket("0.0.0.0:1000");

    /// Without IPv6, the kernel sends nothing of its own into the device.
    TunDevice open(const Offloads& allowed = {}) {
        Tun tun = open_tun({.name = "t"});
        shell(
            "echo 1 >/proc/sys/net/ipv6/conf/t/disable_ipv6; ip address replace 10.5.0.1/24 dev t;"
            "ip link set dev t up mtu 65535");
        return TunDevice{std::move(tun.queues), allowed, kernel};
    }
};

}  // namespace

TEST_SUITE("tun" * doctest::skip(lacks_network_privilege())) {
    TEST_CASE_FIXTURE(PrivateNetwork, "devices are numbered or named, and have the queues asked for") {
        const Tun first = open_tun({.name = "tun"});
        const Tun second = open_tun({.name = "tun", .queues = 3});
        CHECK(first.name == "tun0");
        CHECK(second.name == "tun1");
        CHECK(second.queues.size() == 3);
        CHECK(open_tun({.name = "tap", .tap = true}).name == "tap0");
        CHECK(open_tun({.name = "office"}).name == "office");
        CHECK((::fcntl(first.queues[0].get(), F_GETFL) & O_NONBLOCK) != 0);
    }

    TEST_CASE_FIXTURE(PrivateNetwork, "a persistent device is attached to with the kind of queue that it has") {
        shell("ip tuntap add dev one mode tun; ip tuntap add dev many mode tun multi_queue");
        CHECK(open_tun({.name = "one", .queues = 2}).queues.size() == 1);
        CHECK(open_tun({.name = "many", .queues = 2}).queues.size() == 2);
        CHECK(open_tun({.name = "many"}).queues.size() == 1);
    }

    TEST_CASE_FIXTURE(PrivateNetwork, "a device that cannot be opened is refused with the cause and the fix") {
        const Tun single = open_tun({.name = "single"});
        const Tun multiple = open_tun({.name = "multiple", .queues = 2});
        const auto refused = [](const TunRequest& request, const char* advice) {
            CHECK_THROWS_WITH_AS(open_tun(request), doctest::Contains(advice), Error);
        };
        refused({.name = "single", .queues = 2}, "another program has it open");
        refused({.name = "multiple", .queues = 2}, "another program has it open");
        refused({.name = "lo"}, "a device of another kind");
        refused({.name = "a-name-of-16-byt"}, "at most 15 characters");
        refused({.name = "tun", .node = "/nonexistent/tun"}, "modprobe tun");
    }

    TEST_CASE_FIXTURE(TunBench, "offloads that the kernel lacks are given up, newest first") {
        const auto with_known_flags = [&](unsigned known) {
            kernel.on_tun_offloads = [known](unsigned flags) { return (flags & ~known) != 0 ? -EINVAL : 0; };
            return open().offloads().to_string();
        };
        CHECK(with_known_flags(0x1f) == "checksum, TSO");
        CHECK(with_known_flags(TUN_F_CSUM) == "checksum");
        CHECK(with_known_flags(0) == "none");
        kernel.on_tun_offloads = {};
        CHECK(open({.uso = false}).offloads().to_string() == "checksum, TSO");
        CHECK(open({.checksum = false}).offloads().to_string() == "none");
    }

    TEST_CASE_FIXTURE(TunBench, "a persistent device is left with its offloads off") {
        shell("ip tuntap add dev t mode tun");
        {
            const TunDevice device = open();
            shell("ethtool -k t | grep -q 'tcp-segmentation-offload: on'");
        }
        shell("ethtool -k t | grep -q 'tcp-segmentation-offload: off'");
    }

    TEST_CASE_FIXTURE(TunBench, "the largest packet is read whole wherever in a batch it falls") {
        TunDevice device = open();
        const Buffer largest = numbered_bytes(65507);
        send_to(application.get(), "10.5.0.2:9", largest);
        send_to(application.get(), "10.5.0.2:9", Bytes{largest}.first(32000));
        send_to(application.get(), "10.5.0.2:9", largest);
        CHECK(device.read(0, batch) == TunDevice::Read::batch_full);
        REQUIRE(batch.packets().size() == 3);
        CHECK(to_buffer(batch.packets()[2].subspan(10 + 28)) == largest);
    }

    TEST_CASE_FIXTURE(TunBench, "small packets come in bounded batches") {
        TunDevice device = open();
        for (int i = 0; i < 100; ++i) send_to(application.get(), "10.5.0.2:9", bytes_of("x"));
        CHECK(device.read(0, batch) == TunDevice::Read::batch_full);
        CHECK(batch.packets().size() == 64);
        CHECK(device.read(0, batch) == TunDevice::Read::drained);
        CHECK(batch.packets().size() == 36);
    }

    TEST_CASE_FIXTURE(TunBench, "a packet is written from pieces; invalid, down and deleted are told apart") {
        TunDevice device = open(Offloads::none());
        send_to(application.get(), "10.5.0.2:1000", bytes_of("hello"));
        device.read(0, batch);
        REQUIRE(batch.packets().size() == 1);
        Buffer reply = to_buffer(batch.packets()[0]);
        std::swap_ranges(&reply[10 + 12], &reply[10 + 16], &reply[10 + 16]);
        const std::array pieces{Bytes{reply}.first(13), Bytes{reply}.subspan(13)};
        CHECK(device.write(0, pieces) == TunDevice::Written::done);
        CHECK(text_of(receive(application.get())) == "hello");

        const Buffer not_ip(60);
        CHECK(device.write(0, std::array{Bytes{not_ip}}) == TunDevice::Written::invalid);
        shell("ip link set dev t down");
        CHECK(device.write(0, pieces) == TunDevice::Written::lost);
        CHECK(device.write(0, pieces) == TunDevice::Written::lost);
        CHECK(logged.count("it is down") == 1);
        CHECK(device.read(0, batch) == TunDevice::Read::drained);

        shell("ip link delete dev t");
        CHECK(device.write(0, pieces) == TunDevice::Written::lost);
        CHECK(device.read(0, batch) == TunDevice::Read::device_gone);
    }

    TEST_CASE_FIXTURE(TunBench, "a failed read is logged once and does not lose the device") {
        TunDevice device = open();
        kernel.on_read = [] { return -EINVAL; };
        CHECK(device.read(0, batch) == TunDevice::Read::drained);
        CHECK(device.read(0, batch) == TunDevice::Read::drained);
        CHECK(logged.count("lost reading the device") == 1);
    }
}
