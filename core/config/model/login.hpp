#pragma once

#include <string>

#include "crypto/secret.hpp"

namespace vpn {

struct Login {
    std::string user;
    crypto::SecretText password;  ///< from a file: empty if it has to be asked for
};

}  // namespace vpn
