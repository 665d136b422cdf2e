// Requests to the three local channels. The first line is a client's name, and each further line goes to all three.
// In the name, a vertical tab stands for a line break and a forged line.

#include <algorithm>

#include "core/base/text.hpp"
#include "core/status/dialogue.hpp"
#include "core/status/management.hpp"
#include "core/status/metrics.hpp"
#include "core/status/status_file.hpp"
#include "core/status/summary.hpp"
#include "tests/fuzz/harness.hpp"
#include "tests/unit/support/fake_process.hpp"

namespace vpn::test {
namespace {

constexpr std::string_view forged_line = "\n>FORGED:";

std::string with_forged_lines(std::string_view text) {
    std::string name;
    for (const char letter : text) name += letter == '\v' ? forged_line : std::string_view{&letter, 1};
    return name;
}

void check_that_name_forges_nothing(const FakeProcess& process) {
    static const FakeProcess honest;
    for (const int format : {1, 2, 3}) {
        const std::string text = format_status_file(process, format);
        const std::string expected = format_status_file(honest, format);
        for (const char letter : {',', '\t', '\n', '\r', '"'}) {
            require(std::ranges::count(text, letter) == std::ranges::count(expected, letter));
        }
        require(text.find("\n>") == std::string::npos);
    }
    require(format_metrics(process.tunnel) == format_metrics(honest.tunnel));
    status_json({{1, tunnel_json(process.tunnel, 0)}}, {});  // throws unless the JSON parses
}

void check_management_lines(const std::string& output) {
    for (std::string_view rest = output; !rest.empty();) {
        const std::size_t end = rest.find_first_of("\r\n");
        require(end != std::string_view::npos && rest.substr(end).starts_with("\r\n"));
        rest.remove_prefix(end + 2);
    }
    require(output.find(forged_line) == std::string::npos);
}

/// Each answer brings the next question, as a wrong password does.
void keep_asking(Management& management, std::string_view challenge) {
    management.ask_password({PasswordRequest::Realm::auth, std::string{challenge}},
                            [&management, challenge](const std::string&, const crypto::SecretText&) {
                                management.password_rejected(PasswordRequest::Realm::auth, challenge);
                                keep_asking(management, challenge);
                            });
}

/// For the certificate and a signature by turns.
void keep_asking_for_key(Management& management, std::string_view text, bool signs = false) {
    const SignatureRequest request{SignatureRequest::Scheme::rsa_pss, "SHA256", {}, to_buffer(bytes_of(text))};
    management.ask_key_holder({FrontEndAbilities{.pss = true}, true, std::string{text}},
                              signs ? std::optional{request} : std::nullopt,
                              [&management, text, signs](const KeyReply& reply) {
                                  require(reply.data.empty() == (reply.outcome == KeyReply::Outcome::failed));
                                  keep_asking_for_key(management, text, !signs);
                              });
}

void converse(std::string_view input) {
    auto [first_line, rest] = cut(input, '\n');
    const std::string whole_name = with_forged_lines(first_line);
    const std::string_view name = whole_name;
    FakeProcess process;
    process.tunnel.clients[0].name = process.tunnel.clients[0].username = name;
    check_that_name_forges_nothing(process);

    Management management{process, {.hold = true}, 1};
    RecordingCaller front_end;
    RecordingCaller scraper;
    ManagementDialogue managing{management, front_end};
    MetricsDialogue scraping{process, scraper};
    management.hold([&management, name] { keep_asking(management, name); });
    keep_asking_for_key(management, name);

    // A client's name reaches the front end, and whatever is said, its login gets one verdict at most.
    bool is_judged = false;
    management.tell_of_client({.about = {9, 0}, .environment = {{"username", std::string{name}}}},
                              [&](const ScriptResult& result) { require(!std::exchange(is_judged, !result.pending)); });

    constexpr int most_lines = 120;
    for (int count = 0; count < most_lines && !rest.empty(); ++count) {
        const auto [line, after] = cut(rest, '\n');
        rest = after;
        const auto about = process.answers.size() % 2 == 0 ? DialQuestion::About::remote : DialQuestion::About::proxy;
        management.ask_where_to_dial(
            {{about, 1, process.answers.empty() ? process.connections[1] : process.answers.back().remote}});
        if (!front_end.hung_up) managing.handle_line(line);
        management.logged(log::Level::info, line);
        management.echoed(line);
        management.tick();
        check_management_lines(front_end.take());
        if (!scraper.hung_up) scraping.handle_line(line);

        RecordingCaller command;
        ControlDialogue{process, command}.handle_line(line);
        const auto [head, body] = cut(command.received, '\n');
        require(parse_number<std::size_t>(cut(head, ' ').second) == body.size());
    }
}

}  // namespace
}  // namespace vpn::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    vpn::test::converse(vpn::text_of({data, size}));
    return 0;
}
