#include "core/client/credentials.hpp"

#include <doctest/doctest.h>

using namespace vpn;

TEST_CASE("the answer to a challenge travels in the password") {
    CHECK(static_challenge_password({}, "foo", "8675309") == "SCRV1:Zm9v:ODY3NTMwOQ==");
    CHECK(static_challenge_password({.concatenate = true}, "foo", "8675309") == "foo8675309");
    CHECK(dynamic_challenge_password("Om01u7", "8675309") == "CRV1::Om01u7::8675309");
}
