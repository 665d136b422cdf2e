#include "crypto/tls/session.hpp"

#include <openssl/err.h>

#include "core/base/format.hpp"
#include "crypto/tls/context_state.hpp"
#include "crypto/tls/external_key.hpp"
#include "crypto/tls/failure.hpp"

namespace vpn::crypto {
namespace {

/// Ciphertext on its way in and out. Unlike OpenSSL's memory BIO, it gives its memory back when it runs empty.
struct Ciphertext {
    Buffer input;
    Buffer output;
};

void drop_front(Buffer& queue, std::size_t count) {
    queue.erase(queue.begin(), queue.begin() + static_cast<std::ptrdiff_t>(count));
    if (queue.empty()) queue = Buffer{};
}

int read_ciphertext(BIO* bio, char* out, std::size_t capacity, std::size_t* count) noexcept {
    Buffer& input = static_cast<Ciphertext*>(BIO_get_data(bio))->input;
    *count = text_of(input).copy(out, capacity);
    drop_front(input, *count);
    BIO_clear_retry_flags(bio);
    if (*count == 0) BIO_set_retry_read(bio);
    return *count > 0 ? 1 : 0;
}

int write_ciphertext(BIO* bio, const char* data, std::size_t size, std::size_t* count) noexcept {
    Writer{static_cast<Ciphertext*>(BIO_get_data(bio))->output}.text({data, size});
    *count = size;
    return 1;
}

long control_ciphertext(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1 : 0;
}

BIO* new_ciphertext_bio(Ciphertext& ciphertext) {
    static const auto method = [] {
        Owned<BIO_METHOD, BIO_meth_free> made{ensured(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "control channel"))};
        BIO_meth_set_read_ex(made.get(), read_ciphertext);
        BIO_meth_set_write_ex(made.get(), write_ciphertext);
        BIO_meth_set_ctrl(made.get(), control_ciphertext);
        return made;
    }();
    BIO* bio = ensured(BIO_new(method.get()));
    BIO_set_data(bio, &ciphertext);
    BIO_set_init(bio, 1);
    return bio;
}

}  // namespace

struct TlsSession::Connection {
    std::shared_ptr<const TlsContext> context;
    Ciphertext ciphertext;
    PeerVerdict verdict;
    Owned<SSL, SSL_free> ssl;
    std::unique_ptr<PausableHandshake> pausable;  ///< with an external key; it must go before the rest
    State state = State::handshaking;
    bool has_finished_handshake = false;
    TlsFailure failure;

    void fail(TlsFailure why) {
        state = State::failed;
        failure = std::move(why);
        ciphertext.input = Buffer{};
    }

    void fail_by_backlog() { fail({fmt::format("more than {} bytes of TLS are waiting", max_backlog)}); }

    /// Call with the result of each operation on `ssl`. True if it succeeded.
    bool settle(int result) {
        if (result != 1 && SSL_get_error(ssl.get(), result) != SSL_ERROR_WANT_READ) {
            const std::vector<CertificateInfo>& own = context->state_->credentials.own_chain;
            TlsFailure why =
                explain_tls_failure({context->role(), context->uses_psk(), own.empty() ? nullptr : own.data()});
            if (pausable && !pausable->problem().empty()) why = {pausable->problem()};
            if (!verdict.refusal.empty()) why = {verdict.refusal};
            fail(std::move(why));
        } else if (ciphertext.output.size() > max_backlog) {
            fail_by_backlog();
        }
        return result == 1 && state != State::failed;
    }

    void continue_handshake() {
        ERR_clear_error();
        const std::optional<int> result = pausable ? pausable->run() : SSL_do_handshake(ssl.get());
        if (!result || !settle(*result)) return;
        if (context->uses_psk() && SSL_session_reused(ssl.get()) != 1) return fail({peer_lacks_psk(context->role())});
        // Under an anonymous cipher, OpenSSL verifies nothing, whatever it was told.
        if (!context->uses_psk() && context->role() == TlsRole::client && verdict.identity.chain.empty()) {
            return fail({"the server sent no certificate; add :!aNULL to 'tls-cipher', which allows that"});
        }
        state = State::established;
        has_finished_handshake = true;
    }
};

TlsSession::TlsSession(std::shared_ptr<const TlsContext> context) : connection_{std::make_unique<Connection>()} {
    Connection& connection = *connection_;
    connection.context = std::move(context);
    connection.ssl.reset(ensured(SSL_new(connection.context->state_->ssl.get())));
    SSL* ssl = connection.ssl.get();
    ensure(SSL_set_app_data(ssl, &connection.verdict) == 1);
    BIO* bio = new_ciphertext_bio(connection.ciphertext);
    SSL_set_bio(ssl, bio, bio);
    if (connection.context->state_->credentials.key_is_external) {
        connection.pausable = std::make_unique<PausableHandshake>(ssl);
    }
    if (connection.context->role() == TlsRole::server) {
        SSL_set_accept_state(ssl);
    } else {
        SSL_set_connect_state(ssl);
        connection.continue_handshake();
    }
}

TlsSession::TlsSession(TlsSession&&) noexcept = default;
TlsSession& TlsSession::operator=(TlsSession&&) noexcept = default;
TlsSession::~TlsSession() = default;

void TlsSession::feed(Bytes ciphertext) {
    if (state() == State::failed || ciphertext.empty()) return;
    Buffer& input = connection_->ciphertext.input;
    if (input.size() + ciphertext.size() > max_backlog) return connection_->fail_by_backlog();
    Writer{input}.bytes(ciphertext);
    if (state() == State::handshaking) connection_->continue_handshake();
}

std::shared_ptr<SignatureJob> TlsSession::signature_job() const {
    return connection_->pausable && state() == State::handshaking ? connection_->pausable->job() : nullptr;
}

bool TlsSession::resume() {
    if (const auto job = signature_job(); !job || !job->reply) return false;
    connection_->continue_handshake();
    return true;
}

Buffer TlsSession::take_output(std::size_t limit) {
    Buffer& output = connection_->ciphertext.output;
    Buffer taken = to_buffer(Bytes{output}.first(std::min(limit, output.size())));
    drop_front(output, taken.size());
    return taken;
}

std::size_t TlsSession::output_size() const {
    return connection_->ciphertext.output.size();
}

bool TlsSession::write(Bytes plaintext) {
    if (state() != State::established || plaintext.empty() || plaintext.size() > max_record_size) return false;
    ERR_clear_error();
    std::size_t written = 0;
    return connection_->settle(SSL_write_ex(connection_->ssl.get(), plaintext.data(), plaintext.size(), &written));
}

std::optional<SecretBuffer> TlsSession::read() {
    if (state() != State::established || connection_->ciphertext.input.empty()) return std::nullopt;
    SSL* ssl = connection_->ssl.get();
    ERR_clear_error();
    // Peeking decrypts the next record, and so tells its size.
    std::uint8_t first = 0;
    std::size_t count = 0;
    const std::size_t output_before = output_size();
    const bool has_record = connection_->settle(SSL_peek_ex(ssl, &first, 1, &count));
    // OpenSSL declines each such request with a warning, and those would pile up for a peer that acknowledges none.
    if (state() == State::established && output_size() > output_before) {
        connection_->fail({"the peer tried to renegotiate within TLS"});
    }
    if (!has_record || state() == State::failed) return std::nullopt;
    SecretBuffer record(static_cast<std::size_t>(SSL_pending(ssl)));
    if (!connection_->settle(SSL_read_ex(ssl, record.data(), record.size(), &count))) return std::nullopt;
    record.resize(count);
    return record;
}

TlsSession::State TlsSession::state() const {
    return connection_->state;
}

const TlsFailure& TlsSession::failure() const {
    return connection_->failure;
}

void TlsSession::export_keys(std::string_view label, MutableBytes out) const {
    if (!connection_->has_finished_handshake) throw std::logic_error{"keys exported before the handshake has ended"};
    ensure(SSL_export_keying_material(connection_->ssl.get(), out.data(), out.size(), label.data(), label.size(),
                                      nullptr, 0, /*use_context=*/0) == 1);
}

const PeerIdentity& TlsSession::peer() const {
    // A certificate is judged before its sender has proved that it holds the key.
    static const PeerIdentity nobody;
    return connection_->has_finished_handshake ? connection_->verdict.identity : nobody;
}

std::string TlsSession::description() const {
    SSL* ssl = connection_->ssl.get();
    std::string text = fmt::format("{}, {}", SSL_get_version(ssl), SSL_get_cipher_name(ssl));
    if (!connection_->has_finished_handshake) return text;
    if (const char* group = SSL_group_to_name(ssl, static_cast<int>(SSL_get_negotiated_group(ssl)))) {
        text += fmt::format(", {}", group);
    }
    return text;
}

}  // namespace vpn::crypto
