#include "app/bench/plan.hpp"

#include <algorithm>
#include <array>

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn::app::bench {
namespace {

struct Rung {
    std::string_view name;
    Contender tunnel;
    std::string_view flags;
};

constexpr std::array ladder_rungs{
    Rung{"no cipher, no HMAC", Contender::classic, "--cipher none --auth none"},
    Rung{"HMAC-SHA1 only", Contender::classic, "--cipher none --auth SHA1"},
    Rung{"3DES + SHA1", Contender::classic, "--cipher DES-EDE3-CBC --auth SHA1"},
    Rung{"AES-256-CBC + SHA256", Contender::classic, "--cipher AES-256-CBC --auth SHA256"},
    Rung{"AES-256-GCM", Contender::forward_secret, "--cipher AES-256-GCM"},
    Rung{"ChaCha20-Poly1305", Contender::forward_secret, "--cipher CHACHA20-POLY1305"},
};

void plan_ladder(std::vector<Case>& cases) {
    cases.push_back({"ladder", "no tunnel", Contender::none});
    for (const Rung& rung : ladder_rungs) {
        cases.push_back({"ladder", fmt::format("{}, UDP", rung.name), rung.tunnel, std::string{rung.flags}});
    }
    for (const Rung& rung : ladder_rungs) {
        cases.push_back(
            {"ladder", fmt::format("{}, TCP", rung.name), rung.tunnel, fmt::format("{} --proto tcp", rung.flags)});
    }
}

void plan_offloads(std::vector<Case>& cases) {
    for (const std::string_view offload : {"tso", "uso", "checksum", "gso", "gro"}) {
        cases.push_back(
            {.group = "offloads",
             .name = fmt::format("without {}", offload == "checksum" ? "checksum offload" : to_upper(offload)),
             .flags = fmt::format("--no-offload {}", offload)});
    }
    cases.push_back({.group = "offloads", .name = "without any offload", .flags = "--no-offload"});
}

/// A real line delivers packets one at a time, so that the cost is in waking for them.
void plan_paced(std::vector<Case>& cases) {
    constexpr unsigned mbit = 100;
    cases.push_back({.group = "paced", .name = fmt::format("{} Mbit/s", mbit), .link_mbit = mbit});
    cases.push_back({.group = "paced", .name = "without moderation", .flags = "--no-moderation", .link_mbit = mbit});
}

void plan_sizes(std::vector<Case>& cases) {
    for (const std::size_t size : {64, 512, 1400, 8192, 65536}) {
        cases.push_back({.group = "sizes", .name = fmt::format("{}-byte messages", size), .message_size = size});
    }
}

void plan_compression(std::vector<Case>& cases) {
    constexpr unsigned slow_mbit = 20;
    for (const Payload payload : {Payload::text, Payload::random}) {
        for (const bool compress : {false, true}) {
            cases.push_back(
                {.group = "compression",
                 .name = fmt::format("{} Mbit/s, {}, {}", slow_mbit, payload == Payload::text ? "text" : "random",
                                     compress ? "LZ4" : "plain"),
                 .flags = compress ? "--allow-compression yes --compress lz4-v2" : "",
                 .payload = payload,
                 .link_mbit = slow_mbit});
        }
    }
}

void check_bench_ranges(const BenchOptions& options) {
    if (options.runs < 1 || options.runs > 100) throw ConfigError{"--runs", "out of range", "give 1 to 100"};
    if (const bool sane = options.seconds >= 0.05 && options.seconds <= 60; !sane) {
        throw ConfigError{"--seconds", "out of range", "give 0.05 to 60"};
    }
}

}  // namespace

std::vector<Case> plan_cases(const BenchOptions& options) {
    check_bench_ranges(options);
    std::vector<Case> cases;
    const std::string wanted = to_lower(options.only);
    plan_ladder(cases);
    plan_offloads(cases);
    plan_paced(cases);
    if (options.sizes || wanted == "sizes") plan_sizes(cases);
    if (options.load || wanted == "load") {
        cases.push_back({.group = "load", .name = "every CPU kept busy", .competing_load = true});
    }
    if (options.compression || wanted == "compression") plan_compression(cases);
    if (options.nat || wanted == "nat") {
        cases.push_back({.group = "nat", .name = "routed onward, no NAT", .target = Target::beyond_server});
        cases.push_back({.group = "nat", .name = "routed onward, --nat", .target = Target::beyond_nat});
    }

    const bool names_group = std::ranges::count(cases, wanted, &Case::group) > 0;
    std::erase_if(cases, [&](const Case& row) {
        return names_group ? row.group != wanted : to_lower(row.name).find(wanted) == std::string::npos;
    });
    if (cases.empty()) {
        throw ConfigError{"--only", fmt::format("no row matches '{}'", printable(options.only)),
                          "give part of a row's name, such as GCM, or a group, such as ladder or offloads"};
    }
    return cases;
}

}  // namespace vpn::app::bench
