#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/bytes.hpp"

namespace vpn::test {

/// The content of a file under tests/data.
std::string read_data_file(std::string_view name);

/// One record of wire-vectors.txt.
struct WireVector {
    std::map<std::string, std::string> fields;

    [[nodiscard]] const std::string& text(const std::string& name) const { return fields.at(name); }
    /// A hex field; empty for "-".
    [[nodiscard]] Buffer bytes(const std::string& name) const;
    /// The bytes of the "key" record that the field names.
    [[nodiscard]] Buffer key(const std::string& name = "key") const;
};

/// Every record of one kind. Throws if there is none, so that a loop over them cannot pass by being empty.
std::vector<WireVector> wire_vectors(std::string_view kind);

}  // namespace vpn::test
