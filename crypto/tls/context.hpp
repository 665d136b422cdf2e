#pragma once

#include <memory>
#include <string>
#include <vector>

#include "crypto/input_file.hpp"
#include "crypto/tls/settings.hpp"

namespace vpn::crypto {

/// When a certificate or CRL of our own configuration runs out.
struct Expiry {
    std::string what;  ///< "certificate 'CN=server'", "CA certificate 'CN=ca'", "CRL of 'CN=ca'"
    UnixTime when = 0;
};

/// One end's credentials and its rules for peers, shared by all its sessions. For one thread; it opens no file.
class TlsContext {
public:
    /// Checks everything that can be checked without a peer. Throws ConfigError or PassphraseError.
    /// The key is opened last, so after a PassphraseError the other files are known to be sound.
    explicit TlsContext(const TlsSettings& settings);
    ~TlsContext();

    [[nodiscard]] TlsRole role() const;
    [[nodiscard]] bool uses_psk() const;

    /// Applies to every later handshake. A list in force stays so unless there is a newer one from its issuer, and
    /// warnings() then says so. Throws Error, and keeps the old ones, if a list is damaged.
    void set_revocations(const Revocations& revocations, UnixTime now);
    /// The same for a reload, unless that has done away with CRLs. Throws Error if `earlier` has a CRL from one of our
    /// CAs, and we have only those of others.
    void inherit_revocations(const TlsContext& earlier, UnixTime now);
    /// Sessions keep their context for life. From now on, those of `earlier` and its forerunners use our revocations.
    void take_over_from(TlsContext& earlier);
    /// For peers that are already connected. Takes logarithmic time.
    [[nodiscard]] bool is_revoked(const PeerIdentity& peer) const;
    /// For a peer that `earlier` accepted: whether we too take its shared key, or its root, fingerprint and name.
    [[nodiscard]] bool still_trusts(const PeerIdentity& peer, const TlsContext& earlier) const;

    /// Soonest first.
    [[nodiscard]] std::vector<Expiry> expiries() const;
    /// A line, with its fix, for each certificate or CRL that has expired, will within 30 days, or is not valid yet,
    /// and for a CRL that none of our CAs signed or that outlives its file.
    [[nodiscard]] std::vector<std::string> warnings(UnixTime now) const;

private:
    friend class TlsSession;
    struct State;
    std::unique_ptr<State> state_;
};

/// Throws ConfigError unless the file holds CRLs, all of them whole.
void require_crls(const InputFile& file);

}  // namespace vpn::crypto
