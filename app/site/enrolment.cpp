#include "app/site/enrolment.hpp"

#include <unistd.h>

#ifdef VPN_HAVE_QRENCODE
#include <qrencode.h>
#endif

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "core/config/table/table.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

/// The word after the first use of the directive, or nothing. A faulty line is for whoever loads the text to report.
std::string first_argument_of(std::string_view directive, std::string_view text) {
    std::optional<Directive> found;
    for (const std::string_view line : split(text, '\n')) {
        attempt([](const Error&) {}, [&] { found = FileTokeniser{line, ""}.next(); });
        if (found) options::strip_optional_prefix(*found);
        if (found && found->name == directive && found->has(0)) return found->text(0);
    }
    return {};
}

#ifdef VPN_HAVE_QRENCODE
/// Two rows to a line, in a black and a white that no colour scheme changes: not every scanner reads a negative.
crypto::SecretText draw_qr_code(const crypto::SecretText& text) {
    constexpr int margin = 4;
    const std::unique_ptr<QRcode, void (*)(QRcode*)> code{
        QRcode_encodeString(text.c_str(), 0, QR_ECLEVEL_L, QR_MODE_8, 1), QRcode_free};
    if (!code) return {};
    const int size = code->width;
    const auto is_dark = [&](int x, int y) {
        return x >= 0 && x < size && y >= 0 && y < size && (code->data[y * size + x] & 1) != 0;
    };
    crypto::SecretText picture;
    for (int y = -margin; y < size + margin; y += 2) {
        picture += "\x1b[38;5;16;48;5;231m";
        for (int x = -margin; x < size + margin; ++x) {
            picture += is_dark(x, y) ? (is_dark(x, y + 1) ? "█" : "▀") : (is_dark(x, y + 1) ? "▄" : " ");
        }
        picture += "\x1b[0m\n";
    }
    return picture;
}
#else
crypto::SecretText draw_qr_code(const crypto::SecretText& /*text*/) {
    return "(This vpn was built without libqrencode, so it draws no QR code.)\n";
}
#endif

}  // namespace

bool has_own_totp(const ClientFile& file) {
    return !first_argument_of("totp", file.other_lines).empty();
}

void show_enrolment(const std::string& name, std::string_view secret, std::string_view profile) {
    // Neither a valid name nor such a host holds what an address would have to escape, or the colon that apps split at.
    const std::string host = first_argument_of("remote", profile);
    const std::string issuer = is_domain_name(host) ? host : "VPN";
    crypto::SecretText address{fmt::format("otpauth://totp/{}:{}?secret=", issuer, name)};
    address.append(secret).append("&issuer=").append(issuer);

    crypto::SecretText text{
        fmt::format("Have {} add this to an authenticator app, and give its code as the password. Keep it apart from "
                    "the profile.\n",
                    name)};
    if (::isatty(STDERR_FILENO) != 0) text += draw_qr_code(address);
    platform::write_all(STDERR_FILENO, text.append(address).append("\n"), "the authenticator's address");
}

}  // namespace vpn::app
