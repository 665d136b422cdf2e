#pragma once

#include <memory>

#include "crypto/secret.hpp"

namespace vpn::crypto {

/// A long-lived key: read-only, between guard pages, kept out of swap and core dumps, wiped with its last owner.
/// Each costs four pages, so keys that belong to one client stay in a plain KeyBlock.
using GuardedKey = std::shared_ptr<const KeyBlock>;

GuardedKey guard(const KeyBlock& key);

}  // namespace vpn::crypto
