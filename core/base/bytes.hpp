#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace vpn {

using Bytes = std::span<const std::uint8_t>;
using MutableBytes = std::span<std::uint8_t>;
using Buffer = std::vector<std::uint8_t>;

inline Bytes bytes_of(std::string_view text) {
    return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}
inline std::string_view text_of(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline Buffer to_buffer(Bytes bytes) {
    return {bytes.begin(), bytes.end()};
}

// Big-endian fields at places whose bounds the caller has checked.
inline std::uint16_t load16(const std::uint8_t* at) {
    return static_cast<std::uint16_t>(at[0] << 8 | at[1]);
}
inline std::uint32_t load32(const std::uint8_t* at) {
    return std::uint32_t{at[0]} << 24 | std::uint32_t{at[1]} << 16 | std::uint32_t{at[2]} << 8 | at[3];
}
inline std::uint64_t load64(const std::uint8_t* at) {
    return std::uint64_t{load32(at)} << 32 | load32(at + 4);
}
inline void store16(std::uint8_t* at, std::uint16_t value) {
    at[0] = static_cast<std::uint8_t>(value >> 8);
    at[1] = static_cast<std::uint8_t>(value);
}
inline void store32(std::uint8_t* at, std::uint32_t value) {
    store16(at, static_cast<std::uint16_t>(value >> 16));
    store16(at + 2, static_cast<std::uint16_t>(value));
}
inline void store64(std::uint8_t* at, std::uint64_t value) {
    store32(at, static_cast<std::uint32_t>(value >> 32));
    store32(at + 4, static_cast<std::uint32_t>(value));
}

/// Reads big-endian fields. Past the end it gives zeros and empty spans, so ask ok() before using what was read.
class Reader {
public:
    explicit Reader(Bytes input) : rest_{input} {}

    Bytes take(std::size_t count) {
        ok_ = ok_ && count <= rest_.size();
        return ok_ ? std::exchange(rest_, rest_.subspan(count)).first(count) : Bytes{};
    }
    Bytes take_rest() { return take(rest_.size()); }
    template <std::size_t size>
    std::array<std::uint8_t, size> array() {
        std::array<std::uint8_t, size> field{};
        const Bytes bytes = take(size);
        std::copy(bytes.begin(), bytes.end(), field.begin());
        return field;
    }
    std::uint8_t u8() { return array<1>()[0]; }
    std::uint16_t u16() { return load16(array<2>().data()); }
    std::uint32_t u32() { return load32(array<4>().data()); }
    std::uint64_t u64() { return load64(array<8>().data()); }

    [[nodiscard]] std::size_t remaining() const { return ok_ ? rest_.size() : 0; }
    [[nodiscard]] bool ok() const { return ok_; }

private:
    Bytes rest_;
    bool ok_ = true;
};

/// Appends big-endian fields to a container of bytes.
template <typename Container>
class Writer {
public:
    explicit Writer(Container& out) : out_{out} {}

    Writer& bytes(Bytes value) {
        std::copy(value.begin(), value.end(), grow(value.size()));
        return *this;
    }
    Writer& text(std::string_view value) { return bytes(bytes_of(value)); }
    Writer& u8(std::uint8_t value) {
        *grow(1) = value;
        return *this;
    }
    Writer& u16(std::uint16_t value) {
        store16(grow(2), value);
        return *this;
    }
    Writer& u32(std::uint32_t value) {
        store32(grow(4), value);
        return *this;
    }
    Writer& u64(std::uint64_t value) {
        store64(grow(8), value);
        return *this;
    }

private:
    std::uint8_t* grow(std::size_t count) {
        out_.resize(out_.size() + count);
        return out_.data() + out_.size() - count;
    }

    Container& out_;
};

}  // namespace vpn
