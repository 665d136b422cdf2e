// A data plane that measures, repairs and shapes, fed by its device and by a peer that holds the key.
// A byte chooses the options. Then come steps: a kind, a length and that many bytes.

#include <cstdlib>

#include "core/line/meter.hpp"
#include "tests/unit/support/data_plane.hpp"

namespace vpn::test {
namespace {

class LineScene {
public:
    explicit LineScene(std::uint8_t flags)
        : pair_{
              {.cipher = "none", .digest = "none", .line_reports = true, .line = {.rate_limit = (flags >> 2) * 1000U}},
              {.cipher = "none", .digest = "none"},
              (flags & 1) != 0 ? tcp_path() : udp_path()} {
        near_.switchboard.set_options({.tap = (flags & 2) != 0});
    }

    void step(std::uint8_t kind, Bytes bytes) {
        const int detail = kind >> 2;
        switch (kind & 3) {
            case 0: hear(bytes); break;
            case 1: hear_echo(Reader{bytes}); break;
            case 2: near_.read_batch(Packets(static_cast<std::size_t>(detail), padded_read(bytes))); break;
            default: near_.now += 1ms * detail * detail;
        }
        near_.handle_timeout();
        if (near_.forwarder.next_timeout() <= near_.now) std::abort();
        const LineStats stats = pair_.near_peer->line_stats();
        for (const double loss : {stats.loss_in.value_or(0), stats.loss_out.value_or(0)}) {
            if (!(loss >= 0 && loss <= 1)) std::abort();
        }
        near_.device = {};
    }

private:
    static Buffer padded_read(Bytes bytes) {
        Buffer read = as_read(bytes);
        if (bytes.size() % 2 == 1) read.resize(1400);
        return read;
    }

    void hear(Bytes payload) { near_.receive(pair_.far.send_payload(*pair_.far_peer, payload), pair_.path); }

    /// Chance would hardly ever make an echo that the meter takes, so this one is made of small steps.
    void hear_echo(Reader in) {
        near_.now += 1ms * in.u8();
        const line::Stamp passage = 1000U * in.u8();
        echo_.sent = line::stamp_of(near_.now) - passage - 1000U * in.u8();
        echo_.arrived = echo_.sent + passage;
        echo_.tally = echo_.tally + line::Tally{in.u8(), in.u8(), in.u8(), in.u32()};
        Buffer report;
        hear(line::serialize(line::Report{.sent = echo_.arrived, .echo = echo_}, report));
    }

    DataPlanePair pair_;
    DataPlane& near_ = pair_.near;
    line::Echo echo_;
};

}  // namespace
}  // namespace vpn::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    vpn::Reader input{{data, size}};
    vpn::test::LineScene scene{input.u8()};
    for (int steps = 0; steps < 200 && input.remaining() > 0; ++steps) {
        const std::uint8_t kind = input.u8();
        const std::size_t length = input.u8();
        scene.step(kind, input.take(std::min(length, input.remaining())));
    }
    return 0;
}
