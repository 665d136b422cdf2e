#include "core/control/session.hpp"

#include "core/base/text.hpp"
#include "crypto/key_file.hpp"
#include "crypto/random.hpp"

namespace vpn {
namespace {

/// A peer that leaves this many messages unacknowledged is not reading them.
constexpr std::size_t max_unacknowledged = 4096;
constexpr std::size_t largest_ack_block = 1 + 4 * ReliableReceiver::acks_per_packet + sizeof(SessionId);
constexpr std::size_t smallest_payload_room = 64;

RetransmitTimer retransmit_timer_for(Transport transport, const TlsConfig& config) {
    if (config.retransmit_timeout) return {*config.retransmit_timeout, *config.retransmit_timeout};
    // TCP loses nothing, but a busy peer may still discard a message.
    return transport == Transport::tcp ? RetransmitTimer{2s, 2s} : RetransmitTimer{250ms, 100ms};
}

std::size_t headers_around_control(const Path& path) {
    return (path.remote.address.is_v4() ? 20 : 40) + (path.transport == Transport::udp ? 8 : 22);
}

/// Reads the type-length-value records in a stateless server's reset.
bool asks_for_client_key(Bytes reset_payload) {
    Reader reader{reset_payload};
    while (reader.remaining() > 0) {
        const std::uint16_t type = reader.u16();
        Reader value{reader.take(reader.u16())};
        if (type == 1 && (value.u16() & 1) != 0) return true;
    }
    return false;
}

}  // namespace

bool same_certificate(const crypto::PeerIdentity& a, const crypto::PeerIdentity& b) {
    if (a.chain.empty() || b.chain.empty()) return a.chain.empty() == b.chain.empty();
    return a.chain.front().sha256 == b.chain.front().sha256;
}

SessionId random_session_id() {
    SessionId id{};
    while (id == SessionId{}) crypto::fill_random(id);
    return id;
}

Session::Session(Setup setup, const TlsConfig& config, Instant now)
    : as_server_{setup.as_server},
      path_{setup.path},
      local_id_{setup.local_id},
      tls_context_{std::move(setup.tls)},
      stream_{std::move(setup.wrapping), setup.last_sent},
      wrapped_client_key_{std::move(setup.wrapped_client_key)},
      max_packet_size_{static_cast<std::size_t>(config.max_packet_size)},
      handshake_window_{config.handshake_window},
      timer_{retransmit_timer_for(path_.transport, config)} {
    start_key(0, now);
}

void Session::start_key(KeyId id, Instant now) {
    key_ = std::make_unique<Key>(Key{id, crypto::TlsSession{tls_context_}, now + handshake_window_});
}

void Session::open() {
    const Opcode client_reset = wrapped_client_key_.empty() ? Opcode::client_reset : Opcode::client_reset_with_key;
    key_->sender.queue(as_server_ ? Opcode::server_reset : client_reset, {});
}

void Session::resume(const AnsweredReset& reset) {
    remote_id_ = reset.client;
    key_->sender.skip_reset();
    key_->receiver.skip_reset(reset.id);
    key_->peer_began = true;
}

void Session::renegotiate(Instant now) {
    held_texts_.clear();  // they may hold a token, and whoever makes the next handshake has yet to be judged
    start_key(next_key_id(key_->id), now);
    key_->sender.queue(Opcode::soft_reset, {});
}

bool Session::expects(const ControlHead& head) const {
    const bool from_client = head.is_client_reset() || head.carries_client_key();
    // Without a key direction, our own packets would verify if they were sent back to us.
    if (head.sender == local_id_ || (as_server_ ? head.opcode == Opcode::server_reset : from_client)) return false;
    if (!remote_id_) return head.is_hard_reset();
    if (head.sender != *remote_id_) return false;
    if (head.key_id == key_->id) return true;
    // A peer that could start the next key before this one is accepted could put off its deadline for ever.
    return head.opcode == Opcode::soft_reset && head.key_id == next_key_id(key_->id) && key_->accepted;
}

bool Session::handle_packet(Bytes wire, Instant now) {
    const auto head = ControlHead::peek(wire);
    if (!head || !expects(*head)) return false;
    if (head->carries_client_key()) wire = wire.first(wire.size() - crypto::trailing_wrapped_key(wire).size());
    auto packet = stream_for(head->key_id).unwrap(wire);
    if (!packet || (!packet->acks.empty() && packet->receiver != local_id_)) return false;

    remote_id_ = head->sender;
    last_heard_ = now;
    ++packets_heard_;
    peer_knows_us_ = peer_knows_us_ || !packet->acks.empty();
    if (head->key_id != key_->id) {
        renegotiate(now);
        events_.push(session::Renegotiating{});
    }
    for (const MessageId id : packet->acks) key_->sender.acknowledge(id, timer_, now);
    if (packet->has_message()) {
        receive(std::move(*packet));
    } else {
        ++bare_acks_;
    }
    return true;
}

void Session::receive(ControlPacket packet) {
    if (as_server_ && !peer_knows_us_) {
        // The source address may be forged, so each packet draws our reset alone until that has been acknowledged.
        if (key_->sender.next_id() == 0) key_->sender.skip_reset();
        reset_reply_due_ = true;
        if (!packet.head.is_client_reset()) return;
    }
    if (packet.head.is_hard_reset() && packet.id > last_reset_id) return;
    // MikroTik sends a second reset as message 1. So at times does OpenVPN 2.6, which then gives its hello the same id.
    // The reset therefore takes that place only when it comes again, or the next message opens TLS.
    const bool is_second_reset = packet.head.is_hard_reset() && packet.id == last_reset_id && key_->peer_began;
    if (is_second_reset && !std::exchange(key_->reset_set_aside, true)) return;
    const bool opens_tls = packet.id == last_reset_id + 1 && text_of(packet.payload).starts_with("\x16\x03");
    if (opens_tls && std::exchange(key_->reset_set_aside, false)) key_->receiver.receive(last_reset_id, {});
    if (packet.head.is_hard_reset() && !std::exchange(key_->peer_began, true)) {
        client_key_wanted_ = !wrapped_client_key_.empty() && asks_for_client_key(packet.payload);
        key_->receiver.skip_reset(packet.id);
    }
    // Only the opcode tells a reset from TLS: OpenVPN 3 answers a soft reset with its ClientHello as message 0.
    key_->receiver.receive(packet.id, packet.head.is_reset() ? Buffer{} : std::move(packet.payload));
    while (const auto payload = key_->receiver.take_next()) {
        key_->peer_began = true;
        if (payload->empty() || failed_) continue;
        key_->tls.feed(*payload);
        read_tls();
    }
}

void Session::read_tls() {
    using State = crypto::TlsSession::State;
    if (const auto job = key_->tls.signature_job(); job && !std::exchange(key_->signature_asked, true)) {
        events_.push(session::NeedSignature{job});
    }
    if (key_->tls.state() == State::established && !std::exchange(key_->tls_reported, true)) {
        events_.push(session::TlsEstablished{});
    }
    while (const auto record = key_->tls.read()) {
        if (key_->remote) {
            read_texts(text_of(*record));
            continue;
        }
        auto message = KeyMessage::parse(*record, as_server_);
        if (!message) return fail("the peer's key message is malformed");
        if (!as_server_ && !key_->local) return fail("the server sent its key message out of turn");
        key_->remote = message->source;
        events_.push(session::KeyMessageReceived{std::move(*message)});
    }
    if (key_->tls.state() != State::failed) return;
    const crypto::TlsFailure& failure = key_->tls.failure();
    // Before the handshake is done, anyone on the path could have sent the alert.
    fail(failure.text, failure.revoked && key_->tls_reported);
}

void Session::read_texts(std::string_view record) {
    for (std::size_t end = 0; (end = record.find('\0')) != std::string_view::npos; record.remove_prefix(end + 1)) {
        const std::string_view text = trim(record.substr(0, end));
        if (!text.empty()) events_.push(session::Text{crypto::SecretText{text}});
    }
}

void Session::fail(std::string reason, bool revoked) {
    if (std::exchange(failed_, true)) return;
    events_.push(session::Failed{std::move(reason), revoked});
}

void Session::handle_timeout(Instant now) {
    if (!failed_ && key_->tls.resume()) read_tls();
    if (now < key_->deadline) return;
    if (key_->tls.signature_job()) return fail("the holder of our key did not sign in time (hand-window)");
    if (key_->id != 0) return fail("a renegotiation did not finish in time");
    fail(key_->tls_reported ? "authentication did not finish in time"
                            : "the TLS handshake did not finish in time; if the path drops large packets, lower "
                              "max-packet-size");
}

Instant Session::next_timeout() const {
    if (!events_.empty()) return Instant{};
    return std::min(key_->sender.next_due(timer_), failed_ ? never : key_->deadline);
}

void Session::send_key_message(KeyMessage message) {
    message.source = KeySource::generate(!as_server_);
    key_->local = message.source;
    if (!key_->tls.write(message.serialize())) fail("the user name, password or peer info is too long to send");
}

void Session::accept_key() {
    key_->accepted = true;
    key_->deadline = never;
}

void Session::send_text(std::string_view text) {
    held_texts_.emplace_back(text).push_back('\0');
}

bool Session::all_acknowledged() const {
    return key_->sender.backlog() == 0 && key_->tls.output_size() == 0;
}

crypto::KeyBlock Session::data_keys(bool by_exporter) const {
    if (by_exporter) {
        crypto::KeyBlock block;
        key_->tls.export_keys("EXPORTER-OpenVPN-datakeys", block.bytes);
        return block;
    }
    return as_server_ ? derive_keys_by_prf(key_->remote.value(), key_->local.value(), remote_id_.value(), local_id_)
                      : derive_keys_by_prf(key_->local.value(), key_->remote.value(), local_id_, remote_id_.value());
}

std::uint32_t Session::exported_peer_id() const {
    std::array<std::uint8_t, 4> id{};
    key_->tls.export_keys("EXPORTER-OpenVPN-p2p-peerid", MutableBytes{id}.last(3));
    return load32(id.data());
}

void Session::wrap_renegotiations() {
    crypto::KeyBlock exported;
    key_->tls.export_keys("EXPORTER-OpenVPN-dynamic-tls-crypt", exported.bytes);
    dynamic_stream_ = std::make_unique<WrappedStream>(
        Wrapping::tls_crypt(dynamic_wrapping_key(exported, stream_.wrapping().key()), as_server_),
        ReplayId{0, stream_.time()});
}

bool Session::must_resend_client_key() const {
    return client_key_wanted_ && key_->id == 0 && (key_->sender.next_id() == 1 || key_->sender.awaits_ack(1));
}

std::size_t Session::payload_room(std::size_t outer_size) {
    const std::size_t overhead = headers_around_control(path_) + ControlHead::size + largest_ack_block +
                                 sizeof(MessageId) + stream_for(key_->id).wrapping().overhead();
    return std::max(outer_size, overhead + smallest_payload_room) - overhead;
}

void Session::queue_tls_output() {
    while (key_->peer_began && key_->tls.output_size() > 0) {
        const bool with_key = must_resend_client_key() && key_->sender.next_id() == 1;
        const std::size_t key_size = with_key ? std::min(wrapped_client_key_.size(), max_packet_size_) : 0;
        key_->sender.queue(with_key ? Opcode::control_with_key : Opcode::control,
                           key_->tls.take_output(payload_room(max_packet_size_ - key_size)));
    }
}

void Session::flush(Transmitter& transmitter, Instant now) {
    if (key_->sender.backlog() == 0) last_queued_ = now;
    queue_tls_output();
    key_->settled = key_->settled || (key_->local && key_->remote && all_acknowledged());
    for (; key_->settled && !held_texts_.empty(); held_texts_.pop_front()) {
        key_->tls.write(bytes_of(held_texts_.front()));
        queue_tls_output();
    }
    if (key_->sender.backlog() + held_texts_.size() > max_unacknowledged) {
        fail("the peer does not acknowledge what we send");
    }

    if (std::exchange(reset_reply_due_, false)) transmit(transmitter, Opcode::server_reset, 0, {});
    while (const auto* message = key_->sender.take_due(timer_, now)) {
        transmit(transmitter, message->opcode, message->id, message->payload);
    }
    // A stateless server cannot read a bare ack that lacks the client's key.
    while (key_->receiver.owes_ack() && !must_resend_client_key()) transmit(transmitter, Opcode::ack, 0, {});
}

void Session::send_probe(Transmitter& transmitter, std::size_t size) {
    if (!all_acknowledged() || key_->sender.next_id() < 2) return;
    transmit(transmitter, Opcode::control, key_->sender.next_id() - 1, Buffer(payload_room(size)));
}

void Session::transmit(Transmitter& transmitter, Opcode opcode, MessageId id, Bytes payload) {
    const ControlPacket packet{{opcode, key_->id, local_id_},
                               key_->receiver.take_acks(),
                               remote_id_.value_or(SessionId{}),
                               id,
                               to_buffer(payload)};
    Buffer wire = stream_for(key_->id).wrap(packet);
    if (packet.head.carries_client_key()) Writer{wire}.bytes(wrapped_client_key_);
    send_packet(transmitter, path_, wire);
}

}  // namespace vpn
