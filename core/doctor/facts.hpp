#pragma once

#include "core/doctor/line_survey.hpp"
#include "core/doctor/subject.hpp"

/// What `vpn doctor` finds out, before any of it is judged. A sentence of the form "problem; fix" is a complaint.
namespace vpn::doctor {

/// What came of trying to reach the peer.
struct Contact {
    std::string peer;
    std::string problem;  ///< a complaint: what stands in the way, so far
    std::string untried;  ///< why the attempt, or a part of it, could not be made
    bool has_answered = false;
    bool is_over = false;
    bool over_tcp = false;
    std::optional<UnixTime> clock_lead;
    std::optional<LineMeasure> line;

    void end(std::string complaint) {
        problem = std::move(complaint);
        is_over = true;
    }
};

struct Way {
    Network network;
    std::string device;  ///< empty if there is no route
};

struct Facts {
    Subject subject;
    std::string bad_configuration;  ///< a complaint; then nothing else is known
    Contact contact;

    std::vector<std::string> left_kill_switches;
    bool sees_firewalls = false;
    std::vector<std::string> firewalls;         ///< complaints of those that stop the tunnel's traffic
    std::vector<std::string> inward_firewalls;  ///< and of those that seem to stop answers from the far end
    bool is_sending_refused = false;
    std::vector<std::string> unforwarded;  ///< complaints

    bool sees_routes = false;
    std::vector<Way> lans;
    std::vector<Way> detours;     ///< the tunnel's routes that lead elsewhere
    std::vector<Way> leaks;       ///< the address families that leave beside a full tunnel
    std::optional<Way> resolver;  ///< the one that the host asks first, if that can be seen
    std::vector<Endpoint> asked_name_servers;
    std::vector<Endpoint> failed_name_servers;
};

}  // namespace vpn::doctor
