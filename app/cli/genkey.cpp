#include "app/cli/actions.hpp"

#include "core/config/syntax/text_file.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "crypto/encoding.hpp"
#include "crypto/key_file.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"

namespace vpn::app {
namespace {

enum class KeyType : std::uint8_t { shared, token, v2_server, v2_client };

struct KeyRequest {
    Directive genkey;
    KeyType type = KeyType::shared;
    std::string path;
    std::optional<Directive> server_key;
};

KeyType key_type(const Directive& genkey) {
    return genkey.choice<KeyType>(0, {{"secret", KeyType::shared},
                                      {"tls-auth", KeyType::shared},
                                      {"tls-crypt", KeyType::shared},
                                      {"tls-crypt-v2-server", KeyType::v2_server},
                                      {"tls-crypt-v2-client", KeyType::v2_client},
                                      {"auth-token", KeyType::token}});
}

KeyRequest read_key_request(const std::vector<std::string>& arguments) {
    KeyRequest request;
    for (Directive& flag : tokenise_flags(arguments)) {
        if (flag.name == "genkey") {
            request.genkey = std::move(flag);
        } else if (flag.name == "secret" && flag.args.size() == 1) {
            request.path = flag.text(0);  // the spelling before OpenVPN 2.5
        } else if (flag.name == "tls-crypt-v2" && flag.args.size() == 1) {
            request.server_key = std::move(flag);
        } else if (flag.name != "verb") {
            throw flag.error("this does not go with --genkey", "write vpn --genkey secret FILE");
        }
    }
    const Directive& genkey = request.genkey;
    if (!genkey.has(0) && request.path.empty())
        throw genkey.error("the type is missing", "write vpn --genkey secret FILE");
    if (genkey.has(0)) request.type = key_type(genkey);
    if (genkey.has(request.type == KeyType::v2_client ? 3 : 2) || (genkey.has(1) && !request.path.empty())) {
        throw genkey.error("there are too many arguments", "write --genkey TYPE FILE");
    }
    if (genkey.has(1)) request.path = genkey.text(1);
    return request;
}

crypto::SecretText new_v2_client_key(const KeyRequest& request) {
    if (!request.server_key)
        throw request.genkey.error("a client's key is made from the server's", "add --tls-crypt-v2 SERVER_KEY");
    crypto::InputFile server_file{request.server_key->where(), request.server_key->text(0)};
    server_file.content = decode_key_file(platform::read_file<crypto::SecretText>(server_file.path));

    Buffer metadata = crypto::timestamp_metadata(platform::unix_now());
    if (request.genkey.has(2)) {
        const auto given = crypto::from_base64(request.genkey.text(2));
        if (!given) throw request.genkey.bad_value(2, "is not base64", "encode the metadata with base64(1)");
        metadata = crypto::user_metadata(*given);
    }
    return crypto::generate_v2_client_key(*crypto::parse_v2_server_key(server_file), metadata);
}

crypto::SecretText new_key(const KeyRequest& request) {
    switch (request.type) {
        case KeyType::token: return crypto::generate_token_key();
        case KeyType::v2_server: return crypto::generate_v2_server_key();
        case KeyType::v2_client: return new_v2_client_key(request);
        case KeyType::shared: break;
    }
    return crypto::generate_static_key();
}

}  // namespace

void generate_key(const std::vector<std::string>& arguments) {
    const KeyRequest request = read_key_request(arguments);
    const crypto::SecretText key = new_key(request);
    if (request.path.empty() || request.path == "-" || request.path == "/dev/stdout") {
        print(key);
    } else if (platform::is_plain_file(request.path) && platform::try_read_file(request.path, 0)) {
        // An empty file, as installers make with mktemp. Its maker may still have it open, so it is replaced.
        platform::replace_file(platform::follow_safe_link(request.path), key, platform::private_file);
    } else {
        platform::create_file(request.path, key, platform::private_file);
    }
}

}  // namespace vpn::app
