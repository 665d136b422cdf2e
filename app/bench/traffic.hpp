#pragma once

#include "app/bench/machine.hpp"
#include "core/base/bytes.hpp"
#include "core/base/time.hpp"
#include "platform/fd.hpp"

namespace vpn::app::bench {

/// The two blocking ends of a TCP connection, whose calls time out.
struct SocketPair {
    platform::Fd near;
    platform::Fd far;
};

/// What was done in one run, after a warm-up, and what it took.
struct Sample {
    double count = 0;
    Clocks took;
};

/// Random bytes, or prose-like text in which words repeat but lines do not.
Buffer make_payload(Payload kind, std::size_t size);

/// Writes `payload` round and round in pieces of `write_size`, and counts the bytes that arrive.
/// Both throw Error if the connection stalls or breaks.
Sample run_transfer(SocketPair sockets, Bytes payload, std::size_t write_size, Duration length, CompetingLoad& load);
/// Counts how often `request` can be sent and echoed, one at a time.
Sample run_requests(SocketPair sockets, Bytes request, Duration length, CompetingLoad& load);

}  // namespace vpn::app::bench
