#include "tests/fuzz/harness.hpp"

// RAND_METHOD is the one way to replace OpenSSL's generator without writing a provider.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/rand.h>
#include <sodium.h>

#include <ctime>
#include <random>

#include "crypto/random.hpp"

namespace vpn::test {
namespace {

std::minstd_rand& generator() {
    static std::minstd_rand seeded{1};
    return seeded;
}

void generate(void* out, std::size_t size) {
    for (std::uint8_t& byte : MutableBytes{static_cast<std::uint8_t*>(out), size}) byte = generator()() >> 8 & 0xff;
}

std::uint32_t generate_word() {
    std::uint32_t word = 0;
    generate(&word, sizeof word);
    return word;
}

int generate_for_openssl(unsigned char* out, int size) {
    generate(out, static_cast<std::size_t>(size));
    return 1;
}

[[gnu::constructor]] void replace_generators() {
    static randombytes_implementation for_sodium{
        .implementation_name = [] { return "seeded"; }, .random = generate_word, .buf = generate};
    static const RAND_METHOD for_openssl{.bytes = generate_for_openssl, .status = [] { return 1; }};
    require(randombytes_set_implementation(&for_sodium) == 0 && RAND_set_rand_method(&for_openssl) == 1);
}

}  // namespace

void rewind_randomness() {
    crypto::keyed_hash({});  // it draws its key at the first call
    generator().seed(2);
}

}  // namespace vpn::test

/// Certificates are dated and checked by this.
extern "C" std::time_t time(std::time_t* timer) noexcept {
    constexpr std::time_t fixed = 1'800'000'000;
    if (timer != nullptr) *timer = fixed;
    return fixed;
}
