#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "core/base/address.hpp"
#include "core/base/time.hpp"

/// Turns plain structures into bytes and back, for another process of this program. A structure of more than four
/// members takes part through `members(value)`, which ties them, and an enumeration through `last_value(E{})`; both are
/// found by argument-dependent lookup through the tag. Decoding trusts nothing.
namespace vpn::platform::codec {

struct Tag {};

constexpr Family last_value(Tag, Family) {
    return Family::v6;
}
constexpr Transport last_value(Tag, Transport) {
    return Transport::tcp;
}
template <typename First, typename Second>
auto members(Tag, std::pair<First, Second>& v) {
    return std::tie(v.first, v.second);
}
/// Initialises a member of any type, so that they can be counted.
struct Anything {
    template <typename T>
    operator T&() const&&;
};

/// A wrong count does not compile.
template <typename T>
auto members(Tag, T& v) {
    using X = Anything;
    if constexpr (requires { T{X{}, X{}, X{}, X{}}; }) {
        auto& [a, b, c, d] = v;
        return std::tie(a, b, c, d);
    } else if constexpr (requires { T{X{}, X{}, X{}}; }) {
        auto& [a, b, c] = v;
        return std::tie(a, b, c);
    } else if constexpr (requires { T{X{}, X{}}; }) {
        auto& [a, b] = v;
        return std::tie(a, b);
    } else if constexpr (!std::is_empty_v<T>) {
        auto& [a] = v;
        return std::tie(a);
    } else {
        return std::tuple{};
    }
}

class Encoder {
public:
    Buffer bytes;

    template <typename T>
    void put(const T& value) {
        if constexpr (std::is_enum_v<T>) {
            put(static_cast<std::uint8_t>(value));
        } else if constexpr (std::is_integral_v<T>) {
            for (std::size_t left = sizeof value; left-- > 0;) {
                bytes.push_back(static_cast<std::uint8_t>(static_cast<std::uint64_t>(value) >> (8 * left)));
            }
        } else {
            // members() only names the parts, so one non-const version serves both directions.
            std::apply([&](const auto&... part) { (this->put(part), ...); }, members(Tag{}, const_cast<T&>(value)));
        }
    }
    void put(const std::string& text) { Writer{bytes}.u32(static_cast<std::uint32_t>(text.size())).text(text); }
    void put(const Duration& duration) { put(duration.count()); }
    void put(const IpAddress& address) { Writer{bytes}.u8(address.is_v4() ? 0 : 1).bytes(address.bytes()); }
    void put(const Network& network) {
        put(network.address);
        put(static_cast<std::uint8_t>(network.prefix));
    }
    template <std::size_t size>
    void put(const std::array<std::uint8_t, size>& array) {
        Writer{bytes}.bytes(array);
    }
    template <typename T>
    void put(const std::optional<T>& value) {
        put(value.has_value());
        if (value) put(*value);
    }
    template <typename T>
    void put(const std::vector<T>& values) {
        put(static_cast<std::uint32_t>(values.size()));
        for (const T& value : values) put(value);
    }
    template <typename... Kinds>
    void put(const std::variant<Kinds...>& value) {
        put(static_cast<std::uint8_t>(value.index()));
        std::visit([&](const auto& held) { this->put(held); }, value);
    }
};

class Decoder {
public:
    /// In all lists together. An element takes more memory than bytes, so the length of the input is too loose a bound.
    static constexpr std::size_t max_elements = 1 << 18;

    explicit Decoder(Bytes input) : reader_{input} {}
    [[nodiscard]] bool finished() const { return valid_ && reader_.ok() && reader_.remaining() == 0; }

    template <typename T>
    void get(T& value) {
        if constexpr (std::is_enum_v<T>) {
            value = static_cast<T>(byte_up_to(static_cast<std::size_t>(last_value(Tag{}, T{}))));
        } else if constexpr (std::is_integral_v<T>) {
            std::uint64_t number = 0;
            for (const std::uint8_t byte : reader_.take(sizeof value)) number = number << 8 | byte;
            value = static_cast<T>(number);
        } else {
            std::apply([&](auto&... part) { (this->get(part), ...); }, members(Tag{}, value));
        }
    }
    void get(bool& flag) { flag = byte_up_to(1) == 1; }
    void get(std::string& text) { text = text_of(reader_.take(reader_.u32())); }
    void get(Duration& duration) { duration = Duration{static_cast<Duration::rep>(reader_.u64())}; }
    void get(IpAddress& address) {
        const bool v6 = byte_up_to(1) == 1;
        address = v6 ? IpAddress::from_bytes(reader_.array<16>()) : IpAddress::from_bytes(reader_.array<4>());
    }
    void get(Network& network) {
        get(network.address);
        network.prefix = byte_up_to(static_cast<std::size_t>(network.address.bits()));
    }
    template <std::size_t size>
    void get(std::array<std::uint8_t, size>& array) {
        array = reader_.array<size>();
    }
    template <typename T>
    void get(std::optional<T>& value) {
        if (byte_up_to(1) == 1) get(value.emplace());
    }
    template <typename T>
    void get(std::vector<T>& values) {
        for (std::uint32_t left = reader_.u32(); left > 0 && valid_ && reader_.ok(); --left) {
            valid_ = ++elements_ <= max_elements;
            get(values.emplace_back());
        }
    }
    template <typename... Kinds>
    void get(std::variant<Kinds...>& value) {
        const std::size_t wanted = byte_up_to(sizeof...(Kinds) - 1);
        std::size_t index = 0;
        ((index++ == wanted ? get(value.template emplace<Kinds>()) : void()), ...);
    }

private:
    std::uint8_t byte_up_to(std::size_t largest) {
        const std::uint8_t byte = reader_.u8();
        valid_ = valid_ && byte <= largest;
        return valid_ ? byte : 0;
    }

    Reader reader_;
    std::size_t elements_ = 0;
    bool valid_ = true;
};

template <typename T>
Buffer encode(const T& value) {
    Encoder encoder;
    encoder.put(value);
    return std::move(encoder.bytes);
}

/// Nothing unless the input is exactly one valid T.
template <typename T>
std::optional<T> decode(Bytes input) {
    Decoder decoder{input};
    T value{};
    decoder.get(value);
    if (!decoder.finished()) return std::nullopt;
    return value;
}

}  // namespace vpn::platform::codec
