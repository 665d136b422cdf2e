#include "app/engine/inbox.hpp"

#include <doctest/doctest.h>

using namespace vpn;
using namespace vpn::app;

namespace {

struct InboxBench {
    int wakes = 0;
    Inbox inbox{[this] { ++wakes; }};
    Buffer packet = Buffer(1000);

    static Path from(std::int64_t host, int port) {
        return {1, Transport::udp, {IpAddress::parse("10.0.0.0")->plus(host), static_cast<std::uint16_t>(port)}};
    }

    std::vector<EngineEvent> take_all() {
        std::vector<EngineEvent> all;
        for (auto some = inbox.take(); !some.empty(); some = inbox.take())
            all.insert(all.end(), some.begin(), some.end());
        return all;
    }
};

}  // namespace

TEST_CASE_FIXTURE(InboxBench, "the control thread is woken once, and again only if a turn leaves something") {
    for (std::size_t i = 0; i <= Inbox::packets_per_take; ++i) inbox.control_packet(from(1, 1), bytes_of("x"));
    CHECK(wakes == 1);
    CHECK(inbox.take().size() == Inbox::packets_per_take);
    CHECK(wakes == 2);
    CHECK(inbox.take().size() == 1);
    CHECK(wakes == 2);
}

TEST_CASE_FIXTURE(InboxBench, "a flood from everywhere is bounded, and displaces no notice or link event") {
    for (int i = 0; i < 20000; ++i) inbox.control_packet(from(i, i), packet);
    inbox.notice({.peer = 7});
    inbox.link_down(from(1, 1), "reset");
    const auto events = take_all();
    CHECK(std::get<Notice>(events.at(0)).peer == 7);
    CHECK(std::count_if(events.begin(), events.end(), [](auto& e) { return std::holds_alternative<LinkDown>(e); }) ==
          1);
    CHECK(events.size() * packet.size() < Inbox::lane_count * Inbox::lane_bytes);
    CHECK(inbox.dropped_packets() == 20000 - (events.size() - 2));
}

TEST_CASE_FIXTURE(InboxBench, "a flood from every port of one address leaves room for others, and delays them little") {
    for (int port = 0; port < 5000; ++port) inbox.control_packet(from(0, port), packet);
    constexpr std::size_t genuine = 100;
    for (std::size_t host = 1; host <= genuine; ++host)
        inbox.control_packet(from(static_cast<int>(host), 1194), packet);
    const auto events = take_all();
    const auto served_early = std::count_if(events.begin(), events.begin() + 300, [](const EngineEvent& event) {
        return std::get<QueuedPacket>(event).path.remote.address != from(0, 0).remote.address;
    });
    // The lanes are chosen by a random key: on average 88 of them miss the flood's.
    CHECK(served_early > 60);
}

TEST_CASE_FIXTURE(InboxBench, "a flood from every address of one IPv6 network fills no more lanes than one address") {
    const IpAddress network = IpAddress::parse("2001:db8::").value();
    for (int host = 0; host < 5000; ++host)
        inbox.control_packet({1, Transport::udp, {network.plus(host), 1194}}, packet);
    const std::size_t kept = take_all().size() * packet.size();
    CHECK(kept < Inbox::lanes_per_sender * Inbox::lane_bytes);
    CHECK(kept >
          Inbox::lanes_per_sender / 2 * Inbox::lane_bytes);  // neighbours that use the same port do not all share one
}

TEST_CASE_FIXTURE(InboxBench, "a connection's end comes after its packets, which keep their order") {
    for (std::uint8_t i = 0; i < 50; ++i) inbox.control_packet(from(1, 1), {&i, 1});
    inbox.link_down(from(1, 1), "closed");
    const auto events = take_all();
    REQUIRE(events.size() == 51);
    for (std::uint8_t i = 0; i < 50; ++i) CHECK(std::get<QueuedPacket>(events[i]).bytes == Buffer{i});
    CHECK(std::get<LinkDown>(events[50]).reason == "closed");
}

TEST_CASE_FIXTURE(InboxBench, "notices and ICMP hints are bounded too") {
    for (int i = 0; i < 1000; ++i) inbox.port_closed(3);
    CHECK(inbox.take().size() == 1);
    for (int i = 0; i < 10000; ++i) inbox.notice({.bytes = packet});
    CHECK(inbox.take().size() * packet.size() < Inbox::notice_bytes);
}
