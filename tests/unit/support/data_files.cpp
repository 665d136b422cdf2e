#include "tests/unit/support/data_files.hpp"

#include <fstream>
#include <iterator>
#include <stdexcept>

#include "core/base/text.hpp"
#include "crypto/encoding.hpp"

namespace vpn::test {

std::string read_data_file(std::string_view name) {
    const std::string path = VPN_TEST_DATA "/" + std::string{name};
    std::ifstream file{path, std::ios::binary};
    if (!file) throw std::runtime_error{"cannot read " + path};
    return {std::istreambuf_iterator<char>{file}, {}};
}

Buffer WireVector::bytes(const std::string& name) const {
    return text(name) == "-" ? Buffer{} : crypto::from_hex(text(name)).value();
}

Buffer WireVector::key(const std::string& name) const {
    for (const WireVector& record : wire_vectors("key")) {
        if (record.text("name") == text(name)) return record.bytes("hex");
    }
    throw std::runtime_error{"no key record named " + text(name)};
}

std::vector<WireVector> wire_vectors(std::string_view kind) {
    static const std::string file = read_data_file("wire-vectors.txt");
    std::vector<WireVector> records;
    for (const std::string_view line : split(file, '\n')) {
        const auto [first_word, rest] = cut(line, ' ');
        if (first_word != kind) continue;
        WireVector& record = records.emplace_back();
        for (const std::string_view field : split(rest, ' ')) record.fields.emplace(cut(field, '='));
    }
    if (records.empty()) throw std::runtime_error{"no vectors of kind " + std::string{kind}};
    return records;
}

}  // namespace vpn::test
