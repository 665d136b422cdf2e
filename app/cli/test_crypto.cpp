#include "app/cli/actions.hpp"
#include "app/tunnel/setup.hpp"
#include "core/base/format.hpp"
#include "crypto/key_file.hpp"
#include "crypto/stages/stage.hpp"

namespace vpn::app {
namespace {

void test_suite(const crypto::Suite& suite, const crypto::KeyBlock& key, std::size_t largest) {
    const crypto::Layout layout = crypto::layout_of(suite);
    const auto sealer = crypto::make_stage(suite, key.slot(0), crypto::Direction::seal);
    // Where a second library has the cipher, each checks the other.
    const auto opener = crypto::stage_kinds(suite.cipher).back()->make(suite, key.slot(0), crypto::Direction::open);
    for (std::size_t size = 1; size <= largest; ++size) {
        Buffer body(layout.sealed_size(size));
        crypto::fill_random(body);
        crypto::Parcel sealed{.body = body, .payload = MutableBytes{body}.subspan(layout.head, size), .id = size};
        const Buffer original = to_buffer(sealed.payload);
        sealer->seal({&sealed, 1});
        crypto::Parcel opened{.body = body};
        opener->open({&opened, 1});
        if (opened.authentic && opened.id == size && std::ranges::equal(opened.payload, original)) continue;
        throw Error{fmt::format("{} FAILED the self-test with a packet of {} bytes", suite.cipher.name, size),
                    "do not use this build; check its cryptographic libraries"};
    }
}

}  // namespace

void test_crypto(const std::vector<std::string>& arguments) {
    const Config config = load_cipher_config(arguments, local_files());
    crypto::KeyBlock key;
    crypto::fill_random(key.bytes);
    if (config.data.secret) key = *crypto::parse_key(crypto::KeyKind::shared, *config.data.secret);
    for (const std::string& name : config.data.ciphers) {
        crypto::Suite suite{crypto::Cipher::find(name).value(), crypto::Digest::find(config.data.digest)};
        if (suite.cipher.mode == crypto::CipherMode::feedback) suite.id_format = crypto::IdFormat::timed;
        test_suite(suite, key, default_tun_mtu);
        print(fmt::format("{}: crypto self-test mode SUCCEEDED.\n", name));
    }
}

}  // namespace vpn::app
