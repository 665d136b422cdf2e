#include "crypto/totp.hpp"

#include <doctest/doctest.h>

using vpn::crypto::TotpSecret;

namespace {

/// "12345678901234567890"
constexpr std::string_view rfc_6238_secret = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ";

}  // namespace

TEST_CASE("one-time codes are the last six digits of RFC 6238's vectors") {
    const TotpSecret secret = TotpSecret::parse(rfc_6238_secret).value();
    for (const auto& [time, code] : {std::pair<std::int64_t, std::string_view>{59, "94287082"},
                                     {1111111109, "07081804"},
                                     {1111111111, "14050471"},
                                     {1234567890, "89005924"},
                                     {2000000000, "69279037"},
                                     {20000000000, "65353130"}}) {
        CHECK(std::string_view{secret.code(time / TotpSecret::seconds_per_step)} == code.substr(2));
    }
}

TEST_CASE("a totp secret is read as people paste it") {
    for (const char* text : {"gezd gnbv gy3t qojq gezd gnbv gy3t qojq", "GEZDGNBV-GY3TQOJQ-gezdgnbv-gy3tqojq ===="}) {
        CHECK(TotpSecret::parse(text).value() == TotpSecret::parse(rfc_6238_secret).value());
    }
    for (const char* text : {"", "====", "GEZDGNBVGY3TQOJ", "GEZDGNBVGY3TQOJ0", "GEZDGNBV=GY3TQOJQ"}) {
        CHECK_FALSE(TotpSecret::parse(text));
    }
    CHECK(TotpSecret::parse(TotpSecret::generate()).value().fingerprint() !=
          TotpSecret::parse(TotpSecret::generate()).value().fingerprint());
}
