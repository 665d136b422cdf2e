#pragma once

#include <string>
#include <string_view>

#include "app/site/client_file.hpp"

/// A site's one-time codes: what a client's profile says of them, and how the secret reaches an authenticator app.
namespace vpn::app {

/// The one form that every app takes. OpenVPN 2.5 knows no inline login, OpenVPN 3 never sends a code beside one,
/// NetworkManager knows no static-challenge, and plain OpenVPN 2 answers none of the server's questions.
inline constexpr std::string_view code_request =
    "# Give any user name, and as the password the 6-digit code from your authenticator app.\n"
    "auth-user-pass\n"
    "auth-nocache\n";

/// Whether the administrator has written a `totp` line there, which would override ours.
bool has_own_totp(const ClientFile& file);

/// Writes the otpauth:// address to stderr, and on a terminal its QR code too. The app lists it under the profile's
/// host.
void show_enrolment(const std::string& name, std::string_view secret, std::string_view profile);

}  // namespace vpn::app
