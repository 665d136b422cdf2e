#include <fcntl.h>

#include <asio/io_context.hpp>

#include "app/cli/actions.hpp"
#include "app/tunnel/terminal.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/card_id.hpp"
#include "crypto/pki/authority.hpp"
#include "platform/card/pkcs11.hpp"

namespace vpn::app {
namespace {

std::string type_card_pin(const std::string& card) {
    const platform::Fd device{::open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY)};
    if (!device)
        throw Error{"there is no terminal on which to ask for the PIN", "run it from one", ExitCode::bad_config};
    asio::io_context io{1};
    Terminal terminal{io, device};
    std::string pin;
    terminal.ask(fmt::format("Enter {} token Password:", card), false, [&](const crypto::SecretText& line) {
        pin = line;
        io.stop();
    });
    io.run();
    return pin;
}

}  // namespace

void print_card_ids(const std::vector<std::string>& arguments) {
    std::vector<std::string> modules = arguments;
    const bool logs_in = !modules.empty() && modules.back() == "1";
    if (logs_in || (!modules.empty() && modules.back() == "0")) modules.pop_back();

    std::string text;
    for (const auto& [card, object, der] :
         platform::list_card_certificates(modules, logs_in ? type_card_pin : nullptr)) {
        const CardId id{card, object};
        const crypto::InputFile file{"--show-pkcs11-ids", id.serialize(),
                                     crypto::SecretText{crypto::certificate_to_pem(der)}};
        const crypto::CertificateInfo about = crypto::describe_certificates(file).front();
        std::string serial = to_upper(about.serial_hex);
        std::erase(serial, ':');
        // Scripts read these lines as OpenVPN has them.
        text += fmt::format(
            "\nCertificate\n{0}DN:             {1}\n{0}Serial:         {2}\n{0}Serialized id:  {3}\n"
            "{0}URI:            {4}\n",
            "       ", about.subject, serial, id.serialize(), id.uri());
    }
    print(text.empty() ? "No certificate was found. Is the card in? If it hides them until a login, add 1 at the end.\n"
                       : "Give pkcs11-id a serialized id or a URI, in single quotes.\n" + text);
}

}  // namespace vpn::app
