#include "core/config/card_id.hpp"
#include "tests/unit/core/config/config_checks.hpp"

using namespace vpn;
using namespace vpn::test;

TEST_CASE("an id that OpenVPN printed names the same card and object") {
    const std::string printed = R"(SoftHSM\x20project/v2//my\x2F1\x2E\xC3\xA9_\x2D/01AB)";
    const CardId id = CardId::parse(printed).value();
    CHECK(id.serialize() == printed);
    CHECK(id.uri() == "pkcs11:manufacturer=SoftHSM%20project;model=v2;serial=;token=my%2F1%2E%C3%A9_%2D;id=%01%AB");
    for (const char* bad : {"", "a/b/c/01", "a/b/c/d/0", "a/b/c/d/e/01", R"(a\x2/b/c/d/01)", R"(a\y20/b/c/d/01)"}) {
        CAPTURE(bad);
        CHECK_FALSE(CardId::parse(bad));
    }
}

TEST_CASE("a key is in one place, and has a certificate") {
    const std::string start = "client\nremote a\nca keys/ca\n";
    check_refusals(start, {
                              {"pkcs11-id token/0001", "copy one from `vpn --show-pkcs11-ids`"},
                              {"pkcs11-id pkcs11:id=%01\ncert keys/c", "`cert` is given too"},
                              {"pkcs11-id pkcs11:id=%01\npkcs11-providers ''", "the file name is empty"},
                              {"pkcs11-id-management", "name it with pkcs11-id"},
                              {"cert pkcs11:id=%01\nkey keys/k", "give `key` a pkcs11: URI too"},
                              {"key pkcs11:id=%01\npkcs12 keys/k", "is given too"},
                              {"management-external-key\ncert keys/c", "there is no management interface"},
                              {"management-external-key oaep", "'oaep' is not understood"},
                              {"management m unix\nmanagement-external-key", "its certificate is missing"},
                              {"management m unix\nmanagement-external-key\nkey keys/k", "`key` is given too"},
                              {"management m unix\nmanagement-external-cert hint", "add management-external-key"},
                              {"management-external-cert hint\ncert keys/c", "`cert` is given too"},
                          });
    for (const char* line : {"key pkcs11:id=%01?pin-value=9876", "pkcs11-id 'pkcs11:id=%01;pin-value=9876'",
                             "key 'pkcs11:id=%01; pin-value=9876'", "key 'pkcs11:id=%01;PIN-VALUE=9876'",
                             "key pkcs11:id=%01&pin-value=9876", "key PKCS11:pin-value=9876"}) {
        const std::string refusal = refusal_of_text(start + line);
        check_mentions(refusal, "use `askpass FILE`");
        CHECK(refusal.find("9876") == std::string::npos);
    }
    CHECK(config_from_text(start + "pkcs11-id 'pkcs11:token=User%20PIN;object=pin'").tls.external_key);
    check_mentions(remarks_of(config_from_text(client_lines + "pkcs11-providers a.so")), "there is no pkcs11-id");
}

TEST_CASE("a daemon lets its PIN expire only if it can get it again") {
    const std::string start = "client\nremote a\nca keys/ca\npkcs11-id pkcs11:\npkcs11-pin-cache 60\n";
    check_mentions(refusal_of_text(start + "daemon"), "ask for the PIN again");
    for (const char* rest :
         {"", "daemon\npkcs11-pin-cache -1", "daemon\naskpass keys/k", "daemon\npkcs11-protected-authentication 1",
          "daemon\nmanagement m unix\nmanagement-query-passwords"}) {
        CHECK(config_from_text(start + rest).tls.external_key);
    }
}
