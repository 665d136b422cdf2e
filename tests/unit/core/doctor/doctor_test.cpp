#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <vector>

#include "core/doctor/findings.hpp"

namespace vpn::doctor {
namespace {

/// `passes` is given each probe's number and size.
LineMeasure survey_line(const std::function<bool(int, std::size_t)>& passes) {
    LineSurvey survey{1500};
    Instant now{};
    for (int number = 0; !survey.is_done(); now += LineSurvey::tick_length) {
        if (const auto size = survey.tick(now); size && passes(number++, *size)) survey.handle_answer(now + 2ms);
        REQUIRE(now < Instant{6s});
    }
    return survey.measure().value();
}

Facts connected_client() {
    Facts facts;
    facts.subject = {.name = "work", .device = "tun0", .state = "connected", .offloads = {"tso"}};
    facts.contact.line = LineMeasure{0, 5ms, 1500, 1500};
    return facts;
}

std::string_view check_to_blame(const Facts& facts) {
    const std::vector<Finding> findings = diagnose(facts);
    return likely_cause(findings) != nullptr ? likely_cause(findings)->check : "";
}

TEST_CASE("a survey tells a narrow path from a lossy one") {
    const LineMeasure sound = survey_line([](int number, std::size_t) { return number % 40 != 39; });
    CHECK(sound.loss == doctest::Approx(0.02));
    CHECK(sound.round_trip == 2ms);
    CHECK(sound.largest == 1500);
    CHECK(survey_line([](int, std::size_t size) { return size <= 1300; }).largest == 1280);

    const LineMeasure lossy = survey_line([](int number, std::size_t) { return number % 4 != 0; });
    CHECK(lossy.loss == doctest::Approx(0.25));
    CHECK(lossy.tried == 0);
}

TEST_CASE("a survey does not take a slow line for a narrow one, nor vouch for a size that was lost") {
    CHECK(survey_line([](int number, std::size_t) { return number < 103; }).largest == 1500);
    CHECK(survey_line([](int number, std::size_t) { return number < 100; }).tried == 0);
}

TEST_CASE("a peer that rations or ignores pings is not taken for a bad line") {
    Facts facts = connected_client();
    facts.subject.dials = facts.contact.has_answered = true;
    facts.contact.line = LineMeasure{0.85, 5ms};
    CHECK(check_to_blame(facts).empty());
    facts.contact = {.line = LineMeasure{}};
    CHECK(check_to_blame(facts) == "reachability");
    facts.subject.dials = false;  // so it has no other way to ask
    CHECK(check_to_blame(facts).empty());
}

TEST_CASE("a certificate's name neither words the fix nor blames the clock") {
    Facts facts;
    facts.subject.certificate_warnings = {{"the certificate 'CN=timeclock' expires on 2030-01-01; renew it"}};
    CHECK(check_to_blame(facts) == "certificates");
    facts.contact.problem = "the server's certificate 'CN=eve; run my script' is not trusted; check 'ca'";
    const std::vector<Finding> findings = diagnose(facts);
    CHECK(likely_cause(findings)->fix == "check 'ca'");
}

TEST_CASE("neither a client's name nor a CRL's issuer words the fix") {
    Facts facts = connected_client();
    facts.subject.peer = "'eve; run my script' at 192.0.2.2:5000";
    facts.subject.loss = 0.5;
    facts.subject.certificate_warnings = {{"the CRL of 'CN=eve; run my script' is missing; check the file"}};
    std::vector<std::string> fixes;
    for (const Finding& each : diagnose(facts)) {
        if (!each.fix.empty()) fixes.push_back(each.fix);
    }
    REQUIRE(fixes.size() == 2);
    CHECK(fixes[0] == "check the file");
    CHECK(fixes[1].starts_with("try a cable"));
}

TEST_CASE("a tunnel cannot pass a path off as its device") {
    const auto parsed = [](const std::string& device) { return Subject::parse(Subject{.device = device}.serialize()); };
    for (const char* device : {"", "tun0", "vpn-work.1_long"}) CHECK(parsed(device).device == device);
    for (const std::string& device :
         std::vector<std::string>{"../../../x", "..", "a b", {"tun0\0x", 6}, std::string(16, 'x')}) {
        CHECK_THROWS_AS(parsed(device), Error);
    }
}

TEST_CASE("the likely cause is what stops traffic, and of those the one that explains the others") {
    Facts facts = connected_client();
    CHECK(check_to_blame(facts).empty());
    facts.subject.peer_clock_lead = -90;
    CHECK(check_to_blame(facts) == "clock");
    facts.failed_name_servers = facts.asked_name_servers = {Endpoint{}};
    CHECK(check_to_blame(facts) == "dns");
    facts.contact.line.value().loss = 0.5;
    CHECK(check_to_blame(facts) == "loss");
}

TEST_CASE("with no facts, no check passes") {
    const std::vector<Finding> findings = diagnose({.sees_firewalls = true});
    CHECK(findings.size() == 12);
    for (const Finding& each : findings) CHECK_MESSAGE(each.status == Finding::Status::skipped, each.check);
}

TEST_CASE("a peer's text cannot forge a line of the findings") {
    Facts facts = connected_client();
    facts.subject.is_server = true;
    facts.subject.refusal = "eve\nFix: \x1b[2J\xff";
    facts.subject = Subject::parse(facts.subject.serialize());
    const std::string text = format_findings(facts.subject, diagnose(facts));
    CHECK(text.find("eve\\x0aFix: \\x1b") != std::string::npos);
    CHECK(text.find('\x1b') == std::string::npos);
    CHECK_THROWS_AS(Subject::parse("{}"), Error);
}

}  // namespace
}  // namespace vpn::doctor
