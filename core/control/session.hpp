#pragma once

#include <list>
#include <memory>
#include <variant>

#include "core/base/events.hpp"
#include "core/control/key_message.hpp"
#include "core/control/reliability.hpp"
#include "core/control/wrapping.hpp"
#include "core/data/path.hpp"
#include "crypto/tls/session.hpp"

namespace vpn {

/// What a Session tells its owner. All but Text and Failed come once for each key.
namespace session {

/// The peer's certificate or PSK has been verified. A client now sends its key message.
struct TlsEstablished {};
/// A server answers with its own.
struct KeyMessageReceived {
    KeyMessage message;
};
struct Text {
    crypto::SecretText text;  ///< it may hold a token
};
/// The peer has begun the next key.
struct Renegotiating {};
/// Our key is held elsewhere. Once the job has its reply, call handle_timeout().
struct NeedSignature {
    std::weak_ptr<crypto::SignatureJob> job;
};
/// The session is of no more use, except to deliver a TLS alert.
struct Failed {
    std::string reason;
    bool revoked = false;  ///< the peer, which has proved who it is, says that our certificate is
};

using Event = std::variant<TlsEstablished, KeyMessageReceived, Text, Renegotiating, NeedSignature, Failed>;

}  // namespace session

struct AnsweredReset {
    SessionId client;
    MessageId id = 0;
};

/// The control channel to one peer, in either role: wrapping, reliability and one TLS connection for each key.
/// It decides nothing: its owner judges the peer, and then calls accept_key().
///
/// After each call, drain poll_event() and only then flush(), so that a key is in place before the peer is told.
class Session {
public:
    struct Setup {
        bool as_server = false;
        Path path;
        SessionId local_id{};
        std::shared_ptr<const crypto::TlsContext> tls;
        std::shared_ptr<Wrapping> wrapping;
        Buffer wrapped_client_key;  ///< a tls-crypt-v2 client's
        ReplayId last_sent;
    };

    Session(Setup setup, const TlsConfig& config, Instant now);

    /// Sends the opening reset until it is answered. Without this, a server sends its own only in reply.
    void open();
    /// For a server that has answered this client's reset and kept nothing.
    void resume(const AnsweredReset& reset);

    /// False if the packet is not an authentic, fresh one of this session.
    bool handle_packet(Bytes wire, Instant now);
    void handle_timeout(Instant now);
    std::optional<session::Event> poll_event() { return events_.pop(); }
    void flush(Transmitter& transmitter, Instant now);
    [[nodiscard]] Instant next_timeout() const;

    /// Once for each key. The source is filled in here.
    void send_key_message(KeyMessage message);
    /// The peer may use the newest key: this ends the handshake's deadline, and allows the next renegotiation.
    void accept_key();
    /// Held back while a handshake is under way.
    void send_text(std::string_view text);
    /// Starts the next key. The newest must have been accepted.
    void renegotiate(Instant now);
    /// Repeats an old message, which any peer acknowledges, padded to an outer IP packet of `size` bytes.
    /// Does nothing while a message awaits its ack, as that is being repeated anyway.
    void send_probe(Transmitter& transmitter, std::size_t size = 0);

    // These need both key messages.
    [[nodiscard]] crypto::KeyBlock data_keys(bool by_exporter) const;
    [[nodiscard]] std::uint32_t exported_peer_id() const;
    /// Later keys are negotiated under dynamic tls-crypt. Call it while the first key is the newest.
    void wrap_renegotiations();

    void set_path(const Path& path) { path_ = path; }
    /// For a handshake that waits on a person.
    void set_handshake_deadline(Instant deadline) { key_->deadline = deadline; }

    [[nodiscard]] const Path& path() const { return path_; }
    [[nodiscard]] const std::optional<SessionId>& remote_id() const { return remote_id_; }
    /// What the peer's clock read when it began the session. Only wrapped packets tell.
    [[nodiscard]] std::optional<UnixTime> peer_time() const {
        return stream_.peer_time() == 0 ? std::nullopt : std::optional<UnixTime>{stream_.peer_time()};
    }
    [[nodiscard]] KeyId key_id() const { return key_->id; }
    [[nodiscard]] bool key_accepted() const { return key_->accepted; }
    [[nodiscard]] bool key_message_sent() const { return key_->local.has_value(); }
    [[nodiscard]] bool all_acknowledged() const;
    [[nodiscard]] bool holds_texts() const { return !held_texts_.empty(); }
    [[nodiscard]] const crypto::TlsSession& tls() const { return key_->tls; }
    /// The same for every key, whatever has been reloaded since.
    [[nodiscard]] const crypto::TlsContext& tls_context() const { return *tls_context_; }
    [[nodiscard]] Instant last_queued() const { return last_queued_; }
    /// Acks with no message, which is how a probe is answered.
    [[nodiscard]] std::uint64_t bare_acks() const { return bare_acks_; }
    [[nodiscard]] Instant last_heard() const { return last_heard_; }
    [[nodiscard]] std::uint64_t packets_heard() const { return packets_heard_; }
    [[nodiscard]] Duration retransmit_wait() const { return timer_.wait(); }
    [[nodiscard]] std::optional<Duration> round_trip() const { return timer_.round_trip(); }

private:
    /// Everything that starts afresh with each key id.
    struct Key {
        KeyId id;
        crypto::TlsSession tls;
        Instant deadline;
        ReliableSender sender;
        ReliableReceiver receiver;
        bool peer_began = false;
        bool reset_set_aside = false;
        bool signature_asked = false;
        bool tls_reported = false;
        std::optional<KeySource> local;
        std::optional<KeySource> remote;
        bool settled = false;  ///< both key messages have arrived, and ours is acknowledged
        bool accepted = false;
    };

    void start_key(KeyId id, Instant now);
    WrappedStream& stream_for(KeyId id) { return id != 0 && dynamic_stream_ ? *dynamic_stream_ : stream_; }
    [[nodiscard]] bool expects(const ControlHead& head) const;
    void receive(ControlPacket packet);
    void read_tls();
    void read_texts(std::string_view record);
    void fail(std::string reason, bool revoked = false);

    void queue_tls_output();
    void transmit(Transmitter& transmitter, Opcode opcode, MessageId id, Bytes payload);
    [[nodiscard]] std::size_t payload_room(std::size_t outer_size);
    [[nodiscard]] bool must_resend_client_key() const;

    bool as_server_;
    Path path_;
    SessionId local_id_;
    std::optional<SessionId> remote_id_;
    std::shared_ptr<const crypto::TlsContext> tls_context_;
    WrappedStream stream_;
    std::unique_ptr<WrappedStream> dynamic_stream_;
    Buffer wrapped_client_key_;
    std::size_t max_packet_size_;
    Duration handshake_window_;
    RetransmitTimer timer_;

    std::unique_ptr<Key> key_;
    std::list<crypto::SecretText> held_texts_;
    EventQueue<session::Event> events_;
    Instant last_heard_{};
    std::uint64_t packets_heard_ = 0;
    Instant last_queued_{};  ///< when a message was last sent with none before it outstanding
    std::uint64_t bare_acks_ = 0;
    bool client_key_wanted_ = false;
    bool reset_reply_due_ = false;
    bool peer_knows_us_ = false;
    bool failed_ = false;
};

/// Whether both are the same end-entity certificate, or both none.
bool same_certificate(const crypto::PeerIdentity& a, const crypto::PeerIdentity& b);

/// Never all zeros.
SessionId random_session_id();

}  // namespace vpn
