#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/load.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "crypto/key_file.hpp"
#include "tests/unit/support/simulation/network.hpp"
#include "tests/unit/support/test_pki.hpp"

namespace vpn::test {
namespace {

struct SimulatedDisk {
    SimulatedDisk() {
        const TestPki other{"Other CA"};
        credentials = {{"server", pki.server()},
                       {"gateway", pki.server("gateway")},
                       {"alice", pki.client("alice")},
                       {"bob", pki.client("bob")},
                       {"expired", pki.issue("expired", TestPki::Purpose::client, -10, -1)},
                       {"stranger", other.client("stranger")}};
        for (const auto& [name, credential] : credentials) {
            files["/" + name + ".crt"] = credential.certificate;
            files["/" + name + ".key"] = credential.key;
        }
        files["/ca.crt"] = pki.ca();
        files["/key"] = crypto::generate_key(crypto::KeyKind::shared);
        files["/other-key"] = crypto::generate_key(crypto::KeyKind::shared);
        files["/crl.pem"] = pki.revocations({credentials.at("bob")}).lists.at(0).content;
        files["/token.key"] = crypto::generate_key(crypto::KeyKind::token);
        files["/included"] = "max-clients 7\n";
        files["/login"] = "carol\nhunter2\n";
        files["/v2-server.key"] = crypto::generate_key(crypto::KeyKind::v2_server);
        files["/v2-client.key"] = crypto::generate_v2_client_key(
            *crypto::parse_key(crypto::KeyKind::v2_server, input_file(files["/v2-server.key"])),
            crypto::timestamp_metadata(0));
    }

    TestPki pki;
    std::map<std::string, crypto::Credential> credentials;
    std::map<std::string, crypto::SecretText> files;
};

const SimulatedDisk& simulated_disk() {
    static const SimulatedDisk disk;
    return disk;
}

}  // namespace

Config simulated_config(std::string_view flags) {
    const auto read = [](const std::string& path) {
        if (!simulated_disk().files.contains(path)) throw Error{"cannot open '" + path + "'", ""};
        return simulated_disk().files.at(path);
    };
    const auto list = [](const std::string& path) -> std::vector<std::string> {
        throw Error{"cannot list '" + path + "'", ""};
    };
    return load_config(split_words(flags), {"/", read, list});
}

Profile::Profile(std::string_view flags)
    : config{std::make_shared<const Config>(simulated_config(flags))},
      keys{std::make_shared<const Keys>(load_keys(*config))} {}

std::string tls_client(std::string_view name) {
    return fmt::format("--client --remote 192.0.2.1 --ca ca.crt --cert {0}.crt --key {0}.key --remote-cert-tls server ",
                       name);
}

crypto::Revocations revocation_of(const std::string& name) {
    return simulated_disk().pki.revocations({simulated_disk().credentials.at(name)});
}

}  // namespace vpn::test
