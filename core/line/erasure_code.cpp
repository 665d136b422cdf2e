#include "core/line/erasure_code.hpp"

#ifdef VPN_HAVE_ISAL
#include <isa-l/erasure_code.h>
#endif

#include "core/line/messages.hpp"

namespace vpn {

#ifdef VPN_HAVE_ISAL

bool repair_available() {
    return true;
}

namespace line {
namespace {

using Pointers = std::vector<std::uint8_t*>;

std::uint8_t coefficient(std::size_t row, std::size_t column) {
    return gf_inv(static_cast<std::uint8_t>((max_block + row) ^ column));
}

/// One output for each row of the matrix, which has a column for each input.
std::vector<Buffer> multiply(Buffer matrix, Pointers inputs, std::size_t size) {
    constexpr std::size_t table_size = 32;
    std::vector<Buffer> outputs(matrix.size() / inputs.size(), Buffer(size));
    Pointers targets;
    for (Buffer& output : outputs) targets.push_back(output.data());
    Buffer tables(matrix.size() * table_size);
    const auto columns = static_cast<int>(inputs.size());
    const auto rows = static_cast<int>(outputs.size());
    ec_init_tables(columns, rows, matrix.data(), tables.data());
    ec_encode_data(static_cast<int>(size), columns, rows, tables.data(), inputs.data(), targets.data());
    return outputs;
}

}  // namespace

std::vector<Buffer> make_repairs(std::span<Buffer> symbols, std::size_t count) {
    if (count == 0) return {};
    std::size_t size = 0;
    for (const Buffer& symbol : symbols) size = std::max(size, symbol.size());
    Pointers inputs;
    for (Buffer& symbol : symbols) {
        symbol.resize(size);
        inputs.push_back(symbol.data());
    }
    Buffer matrix;
    for (std::size_t row = 0; row < count; ++row) {
        for (std::size_t column = 0; column < symbols.size(); ++column) matrix.push_back(coefficient(row, column));
    }
    return multiply(std::move(matrix), std::move(inputs), size);
}

void recover(std::span<Buffer> symbols, std::map<std::uint8_t, Buffer> repairs) {
    const std::size_t size = repairs.begin()->second.size();
    std::vector<std::size_t> known;
    std::vector<std::size_t> missing;
    Pointers inputs;
    for (std::size_t column = 0; column < symbols.size(); ++column) {
        (symbols[column].empty() ? missing : known).push_back(column);
        if (symbols[column].empty()) continue;
        symbols[column].resize(size);
        inputs.push_back(symbols[column].data());
    }

    // Taking the known symbols out of each repair leaves a square system in the missing ones.
    Buffer removal;
    Buffer square;
    for (auto& [row, repair] : repairs) {
        inputs.push_back(repair.data());
        for (const std::size_t column : known) removal.push_back(coefficient(row, column));
        for (const auto& other : repairs) removal.push_back(other.first == row ? 1 : 0);
        for (const std::size_t column : missing) square.push_back(coefficient(row, column));
    }
    std::vector<Buffer> remainders = multiply(std::move(removal), std::move(inputs), size);

    Buffer inverse(square.size());  // a Cauchy matrix always has one
    gf_invert_matrix(square.data(), inverse.data(), static_cast<int>(missing.size()));
    Pointers unknowns;
    for (Buffer& remainder : remainders) unknowns.push_back(remainder.data());
    std::vector<Buffer> found = multiply(std::move(inverse), std::move(unknowns), size);
    for (std::size_t index = 0; index < missing.size(); ++index) symbols[missing[index]] = std::move(found[index]);
}

}  // namespace line

#else

bool repair_available() {
    return false;
}

std::vector<Buffer> line::make_repairs(std::span<Buffer> /*symbols*/, std::size_t /*count*/) {
    return {};
}

void line::recover(std::span<Buffer> /*symbols*/, std::map<std::uint8_t, Buffer> /*repairs*/) {}

#endif

}  // namespace vpn
