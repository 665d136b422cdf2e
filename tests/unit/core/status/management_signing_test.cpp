#include <doctest/doctest.h>

#include "core/base/text.hpp"
#include "core/status/management.hpp"
#include "tests/unit/support/fake_process.hpp"

namespace vpn::test {
namespace {

using Scheme = SignatureRequest::Scheme;

struct KeyHoldingFrontEnd {
    void ask(FrontEndAbilities can, std::optional<Scheme> scheme) {
        std::optional<SignatureRequest> request;
        // In base64: message "bQ==", digest "ZA==", padded "cA==".
        if (scheme) request = {*scheme, "SHA256", {'m'}, {'d'}, {'p'}};
        management.ask_key_holder({can, true, "hint"}, request,
                                  [this](KeyReply reply) { replies.push_back(std::move(reply)); });
    }
    std::string say(std::string_view lines) {
        for (const std::string_view line : split(lines, '\n')) dialogue.handle_line(line);
        return caller.take();
    }

    FakeProcess process;
    Management management{process, {}, 1};
    RecordingCaller caller;
    ManagementDialogue dialogue{management, caller};
    std::string greeting = caller.take();
    std::vector<KeyReply> replies;
};

}  // namespace

TEST_CASE_FIXTURE(KeyHoldingFrontEnd, "a signature is asked for in the form that the front end knows") {
    const auto notice = [&](int version, FrontEndAbilities can, Scheme scheme) {
        say("version " + std::to_string(version));
        ask(can, scheme);
        return std::string{trim(caller.take())};
    };
    CHECK(notice(1, {.pkcs1 = true}, Scheme::rsa_pkcs1) == ">RSA_SIGN:ZA==");
    CHECK(notice(2, {.digest = true}, Scheme::ecdsa) == ">PK_SIGN:ZA==");
    CHECK(notice(3, {.raw = true}, Scheme::ecdsa) == ">PK_SIGN:ZA==,ECDSA");
    CHECK(notice(3, {.digest = true}, Scheme::ecdsa) == ">PK_SIGN:bQ==,ECDSA,hashalg=SHA256,data=message");
    CHECK(notice(3, {.raw = true, .pkcs1 = true}, Scheme::rsa_pkcs1) == ">PK_SIGN:ZA==,RSA_PKCS1_PADDING");
    CHECK(notice(3, {.raw = true}, Scheme::rsa_pkcs1) == ">PK_SIGN:cA==,RSA_NO_PADDING");
    CHECK(notice(3, {.raw = true, .digest = true}, Scheme::rsa_pss) == ">PK_SIGN:cA==,RSA_NO_PADDING");
    CHECK(notice(3, {.raw = true, .pss = true}, Scheme::rsa_pss) ==
          ">PK_SIGN:ZA==,RSA_PKCS1_PSS_PADDING,hashalg=SHA256,saltlen=digest");
}

TEST_CASE_FIXTURE(KeyHoldingFrontEnd, "a front end has a moment to give its version, and is asked once") {
    ask({}, Scheme::ecdsa);
    CHECK(caller.take().empty());
    management.tick();
    CHECK(caller.take() == ">RSA_SIGN:ZA==\r\n");
    CHECK(say("version 3").empty());
}

TEST_CASE_FIXTURE(KeyHoldingFrontEnd, "only the answer that is awaited is taken, and only in base64") {
    CHECK(say("pk-sig\npid\nEND") == "ERROR: The pk-sig command is not currently available\r\n");
    ask({}, std::nullopt);
    CHECK(say("rsa-sig\nAAAA\nEND").starts_with(">NEED-CERTIFICATE:hint\r\nERROR: "));
    CHECK(replies.empty());
    CHECK(say("certificate\nAAAA\nEND") == "SUCCESS: certificate command succeeded\r\n");
    CHECK(text_of(replies.at(0).data) == "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    ask({}, Scheme::ecdsa);
    CHECK(say("pk-sig\n!\nEND") == "ERROR: pk-sig command failed\r\n");
    CHECK(replies.at(1).outcome == KeyReply::Outcome::failed);
}

TEST_CASE("a caller that has not given the password is not asked about the key") {
    FakeProcess process;
    Management management{process, {.password = "sesame"}, 1};
    RecordingCaller caller;
    ManagementDialogue dialogue{management, caller};
    management.ask_key_holder({FrontEndAbilities{}, true, "hint"}, std::nullopt, [](const KeyReply&) {});
    CHECK(caller.take() == "ENTER PASSWORD:");
    dialogue.handle_line("sesame");
    CHECK(caller.take().ends_with(">NEED-CERTIFICATE:hint\r\n"));
}

TEST_CASE_FIXTURE(KeyHoldingFrontEnd, "a late signature leaves the next request open") {
    for (const char* wanted : {"a", "b", "c"}) {
        const SignatureRequest request{.is_met_by = [wanted](Bytes given) { return text_of(given) == wanted; }};
        management.ask_key_holder({FrontEndAbilities{}}, request,
                                  [this](KeyReply reply) { replies.push_back(std::move(reply)); });
    }
    CHECK(say("pk-sig\nYQ==\nEND").starts_with("ERROR: "));
    CHECK(replies.empty());
    CHECK(say("pk-sig\nYw==\nEND").starts_with("SUCCESS: "));
    CHECK(text_of(replies.at(0).data) == "c");
}

}  // namespace vpn::test
