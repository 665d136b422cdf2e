#pragma once

#include "core/control/session.hpp"
#include "core/doctor/facts.hpp"
#include "core/peering/peering.hpp"

namespace vpn::doctor {

/// A handshake that stops short of logging in: first packet -> TLS -> a LineSurvey by repeated messages.
/// It never sends the key message, so the server checks no password and gives it no seat that another session holds.
class Trial {
public:
    /// To config.connections[entry]. Without `has_key` it ends at the first answer. `wiring` must outlive it.
    Trial(const Peering::Wiring& wiring, std::size_t entry, const Path& path, bool has_key, Contact& contact,
          Instant now);

    void handle_packet(Bytes packet, Instant now);
    /// Every LineSurvey::tick_length.
    void tick(Instant now);

private:
    void advance(Instant now);

    const Peering::Wiring& wiring_;
    Contact& contact_;
    bool has_key_;
    Instant started_;
    Instant survey_at_{};
    Session session_;
    bool is_established_ = false;
    LineSurvey survey_{usual_path_mtu};
};

}  // namespace vpn::doctor
