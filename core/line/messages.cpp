#include "core/line/messages.hpp"

#include "core/base/events.hpp"

namespace vpn::line {
namespace {

// A repair's kind is its row.
constexpr std::uint8_t source_kind = 0x80, report_kind = 0x81, literal_kind = 0x82;
constexpr std::uint8_t has_echo = 0x10;

Report read_report(Reader& in) {
    const std::uint8_t flags = in.u8();
    Report report{static_cast<Wish>(flags & 3), static_cast<Wish>(flags >> 2 & 3), in.u32()};
    if ((flags & has_echo) != 0) report.echo = Echo{in.u32(), in.u32(), {in.u32(), in.u32(), in.u32(), in.u32()}};
    return report;
}

void write_report(const Report& report, Writer<Buffer>& out) {
    const int wishes = static_cast<int>(report.repair) | static_cast<int>(report.shaping) << 2;
    out.u8(report_kind).u8(static_cast<std::uint8_t>(wishes | (report.echo ? has_echo : 0))).u32(report.sent);
    if (!report.echo) return;
    const auto& [sent, arrived, tally] = *report.echo;
    out.u32(sent).u32(arrived).u32(tally.expected).u32(tally.received).u32(tally.gaps).u32(tally.bytes);
}

bool is_packet_size(std::size_t size) {
    return size > 0 && size <= max_source_size;
}

}  // namespace

std::optional<Message> parse(Bytes bytes) {
    Reader in{bytes};
    if (in.u8() != marker) return std::nullopt;
    const std::uint8_t kind = in.u8();
    if (kind == report_kind) {
        const Report report = read_report(in);
        if (in.ok()) return report;
    } else if (kind == source_kind) {
        const Source source{in.u32(), in.take_rest()};
        if (in.ok() && is_packet_size(source.packet.size())) return source;
    } else if (kind == literal_kind) {
        if (in.remaining() > 0) return Literal{in.take_rest()};
    } else if (kind < max_repairs) {
        const Repair repair{in.u32(), in.u8(), kind, in.take_rest()};
        const bool is_block = repair.count > 0 && repair.count <= max_block;
        if (in.ok() && is_block && is_packet_size(repair.symbol.size() - symbol_prefix_size)) return repair;
    }
    return std::nullopt;
}

Bytes serialize(const Message& message, Buffer& out) {
    out.assign(1, marker);
    Writer writer{out};
    std::visit(Overloaded{
                   [&](const Report& report) { write_report(report, writer); },
                   [&](const Source& source) { writer.u8(source_kind).u32(source.number).bytes(source.packet); },
                   [&](const Repair& repair) {
                       writer.u8(repair.row).u32(repair.first).u8(repair.count).bytes(repair.symbol);
                   },
                   [&](const Literal& literal) { writer.u8(literal_kind).bytes(literal.frame); },
               },
               message);
    return out;
}

}  // namespace vpn::line
