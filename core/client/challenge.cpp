#include "core/client/challenge.hpp"

#include "crypto/encoding.hpp"

namespace vpn {

crypto::SecretText static_challenge_password(const StaticChallenge& challenge, std::string_view password,
                                             std::string_view answer) {
    if (challenge.concatenate) return crypto::SecretText{password}.append(answer);
    crypto::SecretText joined = "SCRV1";
    for (const std::string_view part : {password, answer}) {
        std::string encoded = crypto::to_base64(bytes_of(part));
        joined.append(":").append(encoded);
        crypto::wipe(encoded.data(), encoded.size());
    }
    return joined;
}

crypto::SecretText dynamic_challenge_password(std::string_view state, std::string_view answer) {
    return crypto::SecretText{"CRV1::"}.append(state).append("::").append(answer);
}

}  // namespace vpn
