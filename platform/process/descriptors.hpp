#pragma once

#include "platform/fd.hpp"

namespace vpn::platform {

/// The usual soft limit of 1,024 is for programs that call select().
void raise_descriptor_limit();

/// Whether one more may go to a caller, and still leave enough to read a CRL or answer `vpn status`.
/// `any` is any open descriptor.
bool has_spare_descriptors(const Fd& any);

}  // namespace vpn::platform
