#include "app/bench/plan.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn::app::bench {
namespace {

std::vector<Case> ladder_cases() {
    const std::array rungs{
        Case{"ladder", "no cipher, no HMAC", Contender::classic, "--cipher none --auth none"},
        Case{"ladder", "HMAC-SHA1 only", Contender::classic, "--cipher none --auth SHA1"},
        Case{"ladder", "3DES + SHA1", Contender::classic, "--cipher DES-EDE3-CBC --auth SHA1"},
        Case{"ladder", "AES-256-CBC + SHA256", Contender::classic, "--cipher AES-256-CBC --auth SHA256"},
        Case{"ladder", "AES-256-GCM", Contender::forward_secret, "--cipher AES-256-GCM"},
        Case{"ladder", "ChaCha20-Poly1305", Contender::forward_secret, "--cipher CHACHA20-POLY1305"},
    };
    std::vector<Case> cases{{"ladder", "no tunnel", Contender::none}};
    for (const auto& [name, flags] : {std::pair{", UDP", ""}, {", TCP", " --proto tcp"}}) {
        for (const Case& rung : rungs) cases.push_back({rung.group, rung.name + name, rung.tunnel, rung.flags + flags});
    }
    return cases;
}

std::vector<Case> other_cases() {
    const std::string lz4 = "--allow-compression yes --compress lz4-v2";
    return {
        {.group = "offloads", .name = "without TSO", .flags = "--no-offload tso"},
        {.group = "offloads", .name = "without USO", .flags = "--no-offload uso"},
        {.group = "offloads", .name = "without checksum offload", .flags = "--no-offload checksum"},
        {.group = "offloads", .name = "without GSO", .flags = "--no-offload gso"},
        {.group = "offloads", .name = "without GRO", .flags = "--no-offload gro"},
        {.group = "offloads", .name = "without any offload", .flags = "--no-offload"},
        // A real line delivers packets one at a time, so that the cost is in waking for them.
        {.group = "paced", .name = "100 Mbit/s", .link_mbit = 100},
        {.group = "paced", .name = "without moderation", .flags = "--no-moderation", .link_mbit = 100},
        {.group = "sizes", .name = "64-byte messages", .message_size = 64},
        {.group = "sizes", .name = "512-byte messages", .message_size = 512},
        {.group = "sizes", .name = "1400-byte messages", .message_size = 1400},
        {.group = "sizes", .name = "8192-byte messages", .message_size = 8192},
        {.group = "sizes", .name = "65536-byte messages", .message_size = 65536},
        {.group = "load", .name = "every CPU kept busy", .competing_load = true},
        {.group = "compression", .name = "20 Mbit/s, text, plain", .payload = Payload::text, .link_mbit = 20},
        {.group = "compression",
         .name = "20 Mbit/s, text, LZ4",
         .flags = lz4,
         .payload = Payload::text,
         .link_mbit = 20},
        {.group = "compression", .name = "20 Mbit/s, random, plain", .link_mbit = 20},
        {.group = "compression", .name = "20 Mbit/s, random, LZ4", .flags = lz4, .link_mbit = 20},
        {.group = "nat", .name = "routed onward, no NAT", .target = Target::beyond_server},
        {.group = "nat", .name = "routed onward, --nat", .target = Target::beyond_nat},
    };
}

}  // namespace

std::vector<Case> plan_cases(const BenchOptions& options) {
    if (options.runs < 1 || options.runs > 100) throw ConfigError{"--runs", "out of range", "give 1 to 100"};
    if (const bool sane = options.seconds >= 0.05 && options.seconds <= 60; !sane) {
        throw ConfigError{"--seconds", "out of range", "give 0.05 to 60"};
    }
    const std::string wanted = to_lower(options.only);
    const std::map<std::string, bool> extras{
        {"sizes", options.sizes}, {"load", options.load}, {"compression", options.compression}, {"nat", options.nat}};
    std::vector<Case> cases = ladder_cases();
    for (const Case& row : other_cases()) {
        if (!extras.contains(row.group) || extras.at(row.group) || row.group == wanted) cases.push_back(row);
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
