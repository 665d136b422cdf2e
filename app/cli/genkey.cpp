#include "app/cli/actions.hpp"

#include "app/site/commands.hpp"
#include "core/config/syntax/text_file.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "crypto/encoding.hpp"
#include "crypto/key_file.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

using crypto::KeyKind;

/// Nothing for a tls-crypt-v2 client's, which is made from another key.
std::optional<KeyKind> key_kind(const Directive& genkey) {
    if (!genkey.has(0)) return KeyKind::shared;
    return genkey.choice<std::optional<KeyKind>>(0, {{"secret", KeyKind::shared},
                                                     {"tls-auth", KeyKind::shared},
                                                     {"tls-crypt", KeyKind::shared},
                                                     {"tls-crypt-v2-server", KeyKind::v2_server},
                                                     {"tls-crypt-v2-client", std::nullopt},
                                                     {"auth-token", KeyKind::token}});
}

crypto::SecretText new_v2_client_key(const Directive& genkey, const std::optional<Directive>& server_key) {
    if (!server_key) throw genkey.error("a client's key is made from the server's", "add --tls-crypt-v2 SERVER_KEY");
    crypto::InputFile server_file{server_key->where(), server_key->text(0)};
    server_file.content = decode_key_file(platform::read_file<crypto::SecretText>(server_file.path));

    Buffer metadata = crypto::timestamp_metadata(platform::unix_now());
    if (genkey.has(2)) {
        const auto given = crypto::from_base64(genkey.text(2));
        if (!given) throw genkey.bad_value(2, "is not base64", "encode the metadata with base64(1)");
        metadata = crypto::user_metadata(*given);
    }
    return crypto::generate_v2_client_key(*crypto::parse_key(KeyKind::v2_server, server_file), metadata);
}

}  // namespace

void generate_key(const std::vector<std::string>& arguments) {
    Directive genkey;
    std::string path;
    std::optional<Directive> server_key;
    for (Directive& flag : tokenise_flags(arguments)) {
        if (flag.name == "genkey") {
            genkey = std::move(flag);
        } else if (flag.name == "secret" && flag.args.size() == 1) {
            path = flag.text(0);  // the spelling before OpenVPN 2.5
        } else if (flag.name == "tls-crypt-v2" && flag.args.size() == 1) {
            server_key = std::move(flag);
        } else if (flag.name != "verb") {
            throw flag.error("this does not go with --genkey", "write vpn --genkey secret FILE");
        }
    }
    if (!genkey.has(0) && path.empty()) throw genkey.error("the type is missing", "write vpn --genkey secret FILE");
    const std::optional<KeyKind> kind = key_kind(genkey);
    if (genkey.has(kind ? 2 : 3) || (genkey.has(1) && !path.empty())) {
        throw genkey.error("there are too many arguments", "write --genkey TYPE FILE");
    }
    if (genkey.has(1)) path = genkey.text(1);

    const crypto::SecretText key = kind ? crypto::generate_key(*kind) : new_v2_client_key(genkey, server_key);
    if (path.empty() || path == "-" || path == "/dev/stdout") {
        keep_output_private();
        print(key);
    } else if (platform::is_plain_file(path) && platform::try_read_file(path, 0)) {
        // An empty file, as installers make with mktemp. Its maker may still have it open, so it is replaced.
        platform::replace_file(platform::follow_safe_link(path), key, platform::private_file);
    } else {
        platform::create_file(path, key, platform::private_file);
    }
}

}  // namespace vpn::app
