#include "core/line/blocks.hpp"

#include "core/line/erasure_code.hpp"

namespace vpn::line {
namespace {

Buffer symbol_of(Bytes packet) {
    Buffer symbol;
    symbol.reserve(symbol_prefix_size + packet.size());
    Writer{symbol}.u16(static_cast<std::uint16_t>(packet.size())).bytes(packet);
    return symbol;
}

/// Empty if the symbol makes no sense, as one recovered from a peer's wrong sums may not.
Bytes packet_in(Bytes symbol) {
    Reader in{symbol};
    return in.take(in.u16());
}

}  // namespace

Source BlockWriter::add(Bytes packet, const Redundancy& redundancy, Instant now) {
    if (!is_open()) {
        redundancy_ = redundancy;
        closes_at_ = now + redundancy.span;
    }
    symbols_.push_back(symbol_of(packet));
    if (symbols_.size() == max_block) closes_at_ = now;
    return {next_number_++, packet};
}

void BlockWriter::close(const std::function<void(const Repair&)>& send) {
    std::vector<Buffer> symbols = std::exchange(symbols_, {});
    closes_at_ = never;
    const auto count = static_cast<std::uint8_t>(symbols.size());
    std::uint8_t row = 0;
    for (const Buffer& repair : make_repairs(symbols, redundancy_.repairs_for(count))) {
        send({next_number_ - count, count, row++, repair});
    }
}

BlockReader::Position BlockReader::place(std::uint32_t number, std::vector<Buffer>& out) {
    const Position position = next_ + static_cast<std::int32_t>(number - static_cast<std::uint32_t>(next_));
    if (position < next_ + 2 * Position{window}) return position;
    release(position, out);
    *this = {};
    next_ = oldest_ = Position{number} + 1 - window;
    return number;
}

std::size_t BlockReader::add(const Source& source, Instant wait_until, std::vector<Buffer>& out) {
    const Position position = place(source.number, out);
    if (!keep(position, symbol_of(source.packet), wait_until, out)) return 0;
    // Its block's repairs may have overtaken it.
    const auto after = unsolved_.upper_bound(position);
    return after == unsolved_.begin() ? 0 : solve(std::prev(after)->first, wait_until, out);
}

bool BlockReader::keep(Position position, Buffer symbol, Instant wait_until, std::vector<Buffer>& out) {
    if (position < oldest_ || symbols_.contains(position)) return false;
    forget_at_ = wait_until + 1s;
    oldest_ = std::max(oldest_, position + 1 - window);
    release(oldest_, out);
    symbols_.erase(symbols_.begin(), symbols_.lower_bound(oldest_));

    if (position < next_) out.push_back(to_buffer(packet_in(symbol)));
    symbols_.emplace(position, std::move(symbol));
    if (position > next_) waiting_.push_back({position, wait_until});
    release(next_, out);
    return true;
}

void BlockReader::release(Position position, std::vector<Buffer>& out) {
    for (auto at = symbols_.lower_bound(next_); at != symbols_.end() && at->first <= std::max(next_, position); ++at) {
        out.push_back(to_buffer(packet_in(at->second)));
        next_ = at->first + 1;
    }
    next_ = std::max(next_, position);
    while (!waiting_.empty() && waiting_.front().position < next_) waiting_.pop_front();
}

std::size_t BlockReader::add(const Repair& repair, Instant wait_until, std::vector<Buffer>& out) {
    const Position first = place(repair.first, out);
    forget_at_ = wait_until + 1s;
    Block& block = unsolved_.try_emplace(first, Block{repair.count}).first->second;
    const bool agrees = block.repairs.empty() || block.repairs.begin()->second.size() == repair.symbol.size();
    if (agrees && block.count == repair.count) block.repairs.emplace(repair.row, to_buffer(repair.symbol));
    const std::size_t recovered = solve(first, wait_until, out);
    if (unsolved_.size() > max_unsolved) unsolved_.erase(unsolved_.begin());
    return recovered;
}

std::size_t BlockReader::solve(Position first, Instant wait_until, std::vector<Buffer>& out) {
    const Block& waiting = unsolved_.at(first);
    const auto begin = symbols_.lower_bound(first);
    const auto end = symbols_.lower_bound(first + static_cast<Position>(waiting.count));
    const std::size_t missing = waiting.count - static_cast<std::size_t>(std::distance(begin, end));
    if (missing > waiting.repairs.size()) return 0;

    Block block = std::move(unsolved_.extract(first).mapped());
    const std::size_t size = block.repairs.begin()->second.size();
    const auto is_longer = [&](const auto& known) { return known.second.size() > size; };
    if (missing == 0 || first < decoded_until_ || std::any_of(begin, end, is_longer)) return 0;
    decoded_until_ = first + static_cast<Position>(block.count);
    while (block.repairs.size() > missing) block.repairs.erase(block.repairs.begin());
    std::vector<Buffer> symbols(block.count);
    for (auto known = begin; known != end; ++known)
        symbols[static_cast<std::size_t>(known->first - first)] = known->second;
    recover(symbols, std::move(block.repairs));

    std::size_t recovered = 0;
    for (Position position = first; Buffer & symbol : symbols) {
        if (!packet_in(symbol).empty() && keep(position, std::move(symbol), wait_until, out)) ++recovered;
        ++position;
    }
    return recovered;
}

void BlockReader::handle_timeout(Instant now, std::vector<Buffer>& out) {
    while (!waiting_.empty() && waiting_.front().until <= now) release(waiting_.front().position, out);
    if (now < forget_at_ || !waiting_.empty()) return;
    oldest_ = next_;
    symbols_.clear();
    unsolved_.clear();
    forget_at_ = never;
}

}  // namespace vpn::line
