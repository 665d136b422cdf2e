#pragma once

#include <string>
#include <vector>

/// Of the files in a `capath`, only those that `openssl rehash` names count. Each function takes the folder's sorted
/// names, and gives paths.
namespace vpn {

/// HASH.0, HASH.1 and so on, up to the first gap.
std::vector<std::string> authority_files(const std::string& folder, const std::vector<std::string>& names);
/// HASH.rN.
std::vector<std::string> revocation_files(const std::string& folder, const std::vector<std::string>& names);

}  // namespace vpn
