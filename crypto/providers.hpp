#pragma once

namespace vpn::crypto {

/// Starts OpenSSL, with the legacy provider (Blowfish, old PKCS#12) where it is installed, and does all the file
/// access that OpenSSL would otherwise put off. Call it before fetching an algorithm; later calls cost nothing.
void load_providers();

}  // namespace vpn::crypto
