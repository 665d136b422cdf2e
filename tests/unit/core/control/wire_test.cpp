#include <doctest/doctest.h>

#include <functional>

#include "core/control/key_message.hpp"
#include "core/control/reliability.hpp"
#include "core/control/wrapping.hpp"
#include "crypto/key_file.hpp"
#include "tests/unit/support/data_files.hpp"

using namespace vpn;

namespace {

/// The sender's wrapping of a control record, and the receiver's.
std::pair<std::shared_ptr<Wrapping>, std::shared_ptr<Wrapping>> wrappings_of(const test::WireVector& record) {
    if (record.text("wrap") == "plain") return {Wrapping::plain(), Wrapping::plain()};
    const crypto::KeyBlock key{record.key()};
    const bool by_server = record.text("sender") == "server";
    if (record.text("wrap") != "tls-auth") {
        return {Wrapping::tls_crypt(key, by_server), Wrapping::tls_crypt(key, !by_server)};
    }
    const bool slot_one = record.text("slot") == "1";
    return {Wrapping::tls_auth(key, slot_one ? KeyDirection::inverse : KeyDirection::normal, record.text("auth")),
            Wrapping::tls_auth(key, slot_one ? KeyDirection::normal : KeyDirection::inverse, record.text("auth"))};
}

Buffer without_client_key(Buffer wire) {
    if (ControlHead::peek(wire)->carries_client_key())
        wire.resize(wire.size() - crypto::trailing_wrapped_key(wire).size());
    return wire;
}

ControlPacket sample_message() {
    return {{Opcode::control, 0, {1}}, {}, {}, 1, {42}};
}

}  // namespace

TEST_CASE("OpenVPN's control packets unwrap, and wrap again byte for byte") {
    for (const test::WireVector& record : test::wire_vectors("control")) {
        CAPTURE(record.text("packet"));
        const auto [sender, receiver] = wrappings_of(record);
        const Buffer wire = without_client_key(record.bytes("packet"));
        const auto unwrapped = receiver->unwrap(wire);
        REQUIRE(unwrapped.has_value());
        CHECK(unwrapped->packet.serialize_body() == record.bytes("body"));
        Buffer replay;
        if (unwrapped->id) Writer{replay}.u32(unwrapped->id->counter).u32(unwrapped->id->time);
        CHECK(replay == record.bytes("replay"));
        CHECK(sender->wrap(unwrapped->packet, unwrapped->id.value_or(ReplayId{})) == wire);
    }
}

TEST_CASE("a wrapped packet that is altered anywhere, cut short or reflected is refused") {
    for (const test::WireVector& record : test::wire_vectors("control")) {
        if (record.text("wrap") == "plain") continue;
        const auto [sender, receiver] = wrappings_of(record);
        Buffer wire = without_client_key(record.bytes("packet"));
        CHECK_FALSE(sender->unwrap(wire).has_value());
        for (std::size_t at = 0; at < wire.size(); ++at) {
            CHECK_FALSE(receiver->unwrap(Bytes{wire}.first(at)).has_value());
            wire[at] ^= 1;
            CHECK_FALSE(receiver->unwrap(wire).has_value());
            wire[at] ^= 1;
        }
    }
}

TEST_CASE("a wrapped packet is accepted once, also as the counter rolls over") {
    const crypto::KeyBlock key{bytes_of("a key")};
    WrappedStream client{Wrapping::tls_crypt(key, false), {0xfffffffe, 7}};
    WrappedStream server{Wrapping::tls_crypt(key, true), {}};
    for (int i = 0; i < 3; ++i) {
        const Buffer wire = client.wrap(sample_message());
        CHECK(server.unwrap(wire).has_value());
        CHECK_FALSE(server.unwrap(wire).has_value());
    }
}

TEST_CASE("control packets that break the rules of their form are refused") {
    const auto parses = [](const std::function<void(ControlPacket&)>& change) {
        ControlPacket packet = sample_message();
        change(packet);
        return Wrapping::plain()->unwrap(Wrapping::plain()->wrap(packet, {})).has_value();
    };
    CHECK(parses([](ControlPacket& packet) { packet.acks.resize(8); }));
    CHECK_FALSE(parses([](ControlPacket& packet) { packet.acks.resize(9); }));
    CHECK_FALSE(parses([](ControlPacket& packet) { packet.payload.resize(ControlPacket::max_payload + 1); }));
    CHECK_FALSE(parses([](ControlPacket& packet) { packet.head.sender = {}; }));
    CHECK_FALSE(parses([](ControlPacket& packet) { packet.head.opcode = Opcode{1}; }));
    CHECK_FALSE(parses([](ControlPacket& packet) { packet = {{Opcode::control, 0, {1}}}; }));
    CHECK(parses([](ControlPacket& packet) { packet = {{Opcode::control, 1, {1}}}; }));
    CHECK_FALSE(parses([](ControlPacket& packet) { packet = {{Opcode::soft_reset, 1, {1}}, {}, {}, 1}; }));
    CHECK_FALSE(parses([](ControlPacket& packet) { packet = {{Opcode::soft_reset, 0, {1}}}; }));
    CHECK_FALSE(parses([](ControlPacket& packet) { packet = {{Opcode::client_reset, 1, {1}}}; }));
}

TEST_CASE("a wrapped reset never passes for a plain one, whatever its tag") {
    const crypto::KeyBlock key{bytes_of("a key")};
    for (const auto& wrapping :
         {Wrapping::tls_auth(key, KeyDirection::normal, "SHA1"),
          Wrapping::tls_auth(key, KeyDirection::normal, "SHA256"), Wrapping::tls_crypt(key, false)}) {
        int mistaken = 0;
        for (std::uint32_t time = 0; time < 2000; ++time) {
            for (const Opcode opcode : {Opcode::client_reset, Opcode::server_reset}) {
                mistaken += Wrapping::plain()->unwrap(wrapping->wrap({{opcode, 0, {1}}}, {1, time})) ? 1 : 0;
            }
        }
        CHECK(mistaken == 0);
    }
}

TEST_CASE("dynamic tls-crypt mixes in the original key as OpenVPN does") {
    for (const test::WireVector& record : test::wire_vectors("xor")) {
        const auto mixed = dynamic_wrapping_key(crypto::KeyBlock{record.key("a")}, crypto::KeyBlock{record.key("b")});
        CHECK(to_buffer(mixed.bytes) == record.key("out"));
    }
}

TEST_CASE("OpenVPN's key messages parse, and are written again byte for byte") {
    for (const test::WireVector& record : test::wire_vectors("km2")) {
        const Buffer wire = record.bytes("message");
        const bool from_client = record.text("sender") == "client";
        const auto message = KeyMessage::parse(wire, from_client);
        REQUIRE(message.has_value());
        CHECK(message->options == std::string{text_of(record.bytes("options"))});
        CHECK(message->login.user == std::string{text_of(record.bytes("user"))});
        CHECK(to_buffer(bytes_of(message->login.password)) == record.bytes("password"));
        CHECK(message->peer_info == std::string{text_of(record.bytes("peerinfo"))});
        CHECK(to_buffer(message->serialize()) == wire);
        CHECK_FALSE(KeyMessage::parse(Bytes{wire}.first(wire.size() - 1), from_client).has_value());
        CHECK_FALSE(KeyMessage::parse(Bytes{wire}.subspan(1), from_client).has_value());
    }
}

TEST_CASE("the PRF gives OpenVPN's data keys") {
    for (const test::WireVector& record : test::wire_vectors("prf")) {
        const auto random = [&](const char* name) { return Reader{record.bytes(name)}.array<32>(); };
        const auto id = [&](const char* name) { return Reader{record.bytes(name)}.array<8>(); };
        const Buffer pre_master = record.bytes("premaster");
        const KeySource client{{pre_master.begin(), pre_master.end()}, random("client1"), random("client2")};
        const KeySource server{{}, random("server1"), random("server2")};
        CHECK(to_buffer(derive_keys_by_prf(client, server, id("clientsid"), id("serversid")).bytes) ==
              record.key("out"));
    }
}

TEST_CASE("key ids skip zero when they go round") {
    CHECK(next_key_id(0) == 1);
    CHECK(next_key_id(6) == 7);
    CHECK(next_key_id(7) == 1);
}

TEST_CASE("the wait for an ack follows the round trip and backs off to a ceiling") {
    RetransmitTimer timer{250ms, 100ms};
    CHECK(timer.wait() == 250ms);
    CHECK(timer.wait(2) == 375ms);
    CHECK(timer.wait(1'000'000) == 2s);
    timer.add_sample(1ms);
    CHECK(timer.wait() == 100ms);
    for (int i = 0; i < 50; ++i) timer.add_sample(3s);
    CHECK(timer.wait(9) >= 3s);
}

TEST_CASE("a sender keeps to its window and repeats only what is unacknowledged") {
    RetransmitTimer timer{250ms, 100ms};
    ReliableSender sender;
    for (int i = 0; i < 10; ++i) sender.queue(Opcode::control, {});
    const auto due = [&](Instant now) {
        std::vector<MessageId> ids;
        while (const auto* message = sender.take_due(timer, now)) ids.push_back(message->id);
        return ids;
    };
    const Instant start{1h};
    CHECK(due(start) == std::vector<MessageId>{0, 1, 2, 3, 4, 5});
    for (const MessageId id : {0, 2, 9, 77}) sender.acknowledge(id, timer, start + 10ms);
    CHECK(due(start + 10ms) == std::vector<MessageId>{6});
    CHECK(sender.awaits_ack(9));  // it had not been sent, so the ack was a lie
    CHECK(due(start + 105ms) == std::vector<MessageId>{1, 3, 4, 5});
}

TEST_CASE("a receiver restores order, acknowledges repeats and ignores what is beyond its window") {
    ReliableReceiver receiver;
    receiver.receive(ReliableReceiver::window, {9});
    CHECK_FALSE(receiver.owes_ack());
    receiver.receive(1, {1});
    CHECK_FALSE(receiver.take_next().has_value());
    receiver.receive(0, {0});
    CHECK(receiver.take_next() == Buffer{0});
    CHECK(receiver.take_next() == Buffer{1});
    CHECK(receiver.take_acks().size() == 2);
    receiver.receive(1, {7});
    CHECK(receiver.owes_ack());
    CHECK_FALSE(receiver.take_next().has_value());
}
