#include <random>

#include "core/base/format.hpp"
#include "core/config/summary.hpp"
#include "core/config/syntax/text_file.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "tests/unit/core/config/config_checks.hpp"

using namespace vpn;
using namespace vpn::test;
using namespace std::string_literals;

namespace {

std::string as_utf16(std::u16string_view text, bool big_endian) {
    std::string bytes;
    for (const char16_t unit : text) {
        bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
        bytes += static_cast<char>(big_endian ? unit : unit >> 8);
    }
    return bytes;
}

std::string with_line_ends(std::string_view text, std::string_view line_end) {
    std::string result;
    for (const char c : text) result += c == '\n' ? line_end : std::string_view{&c, 1};
    return result;
}

}  // namespace

TEST_CASE("words are split as OpenVPN splits them") {
    CHECK(split_words(" a\tb  c ") == Strings{"a", "b", "c"});
    CHECK(split_words(R"(a "b c" 'd\e' f\ g "h\"i\\" "")") == Strings{"a", "b c", "d\\e", "f g", "h\"i\\", ""});
    CHECK(split_words("a#b c;d ;e \"unclosed") == Strings{"a#b", "c;d"});
    CHECK(split_words("it's \"#\"") == Strings{"it's", "#"});
    CHECK(split_words("# all comment").empty());
    for (const char* line : {"a \"b", "a 'b", "C:\\Users", "a\\"}) CHECK_THROWS_AS(split_words(line), Error);
}

TEST_CASE("only pasted text has its quotes and spaces repaired") {
    const std::string line = "ca\u00a0\u201cmy keys\u201d x\u200by \"\u201c\u00a0\"";
    const PastedWords pasted = split_pasted_words(line);
    CHECK(pasted.repaired);
    CHECK(pasted.words == Strings{"ca", "my keys", "xy", "\u201c\u00a0"});
    CHECK_FALSE(split_pasted_words("ca \"\u00e9 x\"").repaired);
    CHECK(split_words("pass\u00a0word") == Strings{"pass\u00a0word"});
}

TEST_CASE("any quoted word reads back as itself") {
    std::minstd_rand random{1};
    const std::string_view alphabet = "a \t\"'\\#;";
    for (int round = 0; round < 2000; ++round) {
        std::string word(random() % 6, ' ');
        for (char& c : word) c = alphabet[random() % alphabet.size()];
        REQUIRE(split_words(quote_word(word)) == Strings{word});
    }
}

TEST_CASE("text is decoded from UTF-16 in either order, with or without a mark") {
    for (const bool big_endian : {false, true}) {
        CHECK(decode_text(as_utf16(u"\ufeffa\u00e9\u20ac\U0001f600\r\nb", big_endian)) == "a\u00e9\u20ac\U0001f600\nb");
        CHECK(decode_text(as_utf16(u"ab\r", big_endian)) == "ab\n");
    }
    CHECK(decode_text("\xff\xfe\x00\xd8x"s) == "\ufffd");
}

TEST_CASE("key files lose their blanks, and binary ones are left alone") {
    CHECK(decode_key_file("\ufeff  -----BEGIN\u00a0X----- \r\n\tAB\u200bC") == "-----BEGIN X-----\nABC\n");
    const std::string der = "\x30\x82\x00\x05\x02\r\n \xc2\xa0"s;
    CHECK(std::string_view{decode_key_file(der)} == der);
}

TEST_CASE("a profile means the same however it was saved") {
    const std::string clean =
        "client\nremote a.example 443 tcp\n<ca>\nPEM\n</ca>\n<auth-user-pass>\nme\npass word \n</auth-user-pass>\n";
    const std::u16string wide(clean.begin(), clean.end());
    for (const std::string& text :
         {clean, with_line_ends(clean, "\r\n"), with_line_ends(clean, "\r"), with_line_ends(clean, "\r\r\n"),
          with_line_ends(clean, "\n \t"), with_line_ends(clean, "\n\u00a0"), "\ufeff" + clean + "\x1a",
          "# \xff \" \0\n"s + clean.substr(0, clean.size() - 1), as_utf16(u"\ufeff" + wide, true)}) {
        const Config config = config_from_text(text);
        CHECK(summarise(config) == summarise(config_from_text(clean)));
        CHECK(config.tls.settings.ca->content == "PEM\n");
        CHECK(config.credentials.login->password == "pass word ");
    }
}

TEST_CASE("a closing tag may touch its neighbours, as when files without a final newline are joined") {
    const Config config = config_from_text(client_lines + "<cert>\nC</cert><key>\nK\n</key> # done\nverb 4\n");
    CHECK(config.tls.settings.cert->content == "C\n");
    CHECK(config.tls.settings.key->content == "K\n");
    CHECK(config.log.verbosity == 4);
}

TEST_CASE("[inline] may announce a block from above or below") {
    for (const char* lines :
         {"tls-auth [inline] 1\n<tls-auth>\nK\n</tls-auth>\n", "<tls-auth>\nK\n</tls-auth>\ntls-auth [inline] 1\n"}) {
        const WrappingConfig wrapping = config_from_text(client_lines + lines).tls.wrappings.front();
        CHECK(wrapping.tls_auth->content == "K\n");
        CHECK(wrapping.direction == KeyDirection::inverse);
    }
}

TEST_CASE("syntax errors name the file, line and directive") {
    check_refusals(client_lines,
                   {
                       {"cert \"my cert", "test.conf:5: cert: a quote is not closed"},
                       {"<ca>\nx\n</ca>\ncert C:\\keys", "test.conf:8: cert: a backslash"},
                       {"<key>\nx\n", "test.conf:5: key: the block is never closed"},
                       {"</key>", "test.conf:5: this tag closes"},
                       {"<key> x", "test.conf:5: this tag is malformed"},
                       {"<verb>\n3\n</verb>", "test.conf:5: verb: this cannot be an inline block"},
                       {"tls-crypt [inline]", "announced, but there is none"},
                       {"verb \x01", "test.conf:5: the line holds a control character"},
                       {"<connection>\n\nremote a 70000\n</connection>", "test.conf:7: remote: '70000' is not a port"},
                       {"remote", "test.conf:5: remote: an argument is missing; write remote HOST [PORT] [PROTO]"},
                       {"nobind yes", "too many arguments"},
                       {"remote-cert-tsl server", "did you mean remote-cert-tls?"},
                       {"Remote a", "did you mean remote?"},
                   });
}

TEST_CASE("no message shows a key or a password") {
    for (const std::string secret :
         {"0123456789abcdef0123456789abcdef", "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49", "S3cret!"}) {
        for (const std::string& lines :
             {secret, "auth-user-pass me " + secret, "auth-token \"" + secret, "-----BEGIN X-----\n" + secret}) {
            const std::string message = refusal_of_text(client_lines + lines);
            check_mentions(message, "test.conf:5");
            CHECK(message.find(secret) == std::string::npos);
        }
        const Config lenient = config_from_text(client_lines + "setenv FORWARD_COMPATIBLE 1\n" + secret);
        CHECK(remarks_of(lenient).find(secret) == std::string::npos);
    }
}

TEST_CASE("flags and files mix, and the last setting wins") {
    const Files files{{"a.conf", client_lines + "verb 1\nconfig b.conf\nmute 3\n"},
                      {"b.conf", "verb 2\nmute 2\n--route 10.1.0.0 255.255.0.0"}};
    const Config config = config_from_flags("a.conf --verb=4 --route 10.2.0.0/16", files);
    CHECK(config.log.verbosity == 4);
    CHECK(config.log.mute == 3);
    CHECK(config.routing.routes.size() == 2);
    CHECK(config.process.name == "a");
    CHECK(config.files_read == Strings{"/work/a.conf", "/work/b.conf", "/work/keys/ca"});

    CHECK(refusal_of([] { config_from_flags("--remot a"); }) ==
          "--remot: there is no such flag; did you mean --remote?");
    check_mentions(refusal_of([] { config_from_flags("-v"); }), "two dashes");
    check_mentions(refusal_of([] { config_from_flags("--secret 'key\r'"); }), "control character");
}

TEST_CASE("relative paths start from the last cd, and an overridden file is never read") {
    const Config config = config_from_text(
        "secret missing\nsecret ./key\nlog log\ncd /etc\ncd vpn\nscript-security 2\nup 'up.sh \"a b\"'",
        {{"/etc/vpn/key", "K"}});
    CHECK(config.data.secret->path == "/etc/vpn/key");
    CHECK(config.log.file == "/etc/vpn/log");
    CHECK(config.scripts.find(Hook::up)->words == Strings{"/etc/vpn/up.sh", "a b"});
}

TEST_CASE("site moves the relative paths below it in its own file, and no others") {
    const Files files{{"/a b/server.conf",
                       "writepid pid\nsite\nsecret key\nconfig more\nup 'up.sh \"x y\"'\ndown /bin/true\n"
                       "dns-updown disable\ncd /etc"},
                      {"/a b/key", "K"},
                      {"/a b/more", "status status"}};
    const Config config = config_from_text("config '/a b/server.conf'\nlog log\nscript-security 2", files);
    CHECK(config.data.secret->path == "/a b/key");
    CHECK(config.scripts.find(Hook::up)->words == Strings{"/a b/up.sh", "x y"});
    CHECK(config.scripts.find(Hook::down)->words == Strings{"/bin/true"});
    CHECK(config.dns.apply == DnsConfig::Apply::off);
    CHECK(config.process.pid_file == "/etc/pid");
    CHECK(config.process.status_file->path == "/etc/status");
    CHECK(config.log.file == "/etc/log");

    check_mentions(refusal_of([] { config_from_flags("--site"); }), "in no folder");
    check_mentions(refusal_of_text("config stdin", {{"/dev/stdin", "site"}}), "in no folder");
    check_mentions(refusal_of_text("site\nsite"), "a site already");
}

TEST_CASE("input past the limits is refused") {
    CHECK(config_from_text(client_lines + "tls-cipher " + std::string(60000, 'a')).tls.settings.ciphers.value.size() ==
          60000);
    check_mentions(refusal_of_text(std::string(max_line_size + 1, 'a')), "longer than 64 KiB");
    check_mentions(refusal_of_text(std::string(max_input_file_size + 1, '\n')), "larger than 16 MiB");
    check_mentions(refusal_of_text("config test.conf"), "nested more than 16 deep");

    Files tree{{"14", ""}};
    for (int level = 0; level < 14; ++level)
        tree[std::to_string(level)] = fmt::format("config {0}\nconfig {0}", level + 1);
    check_mentions(refusal_of_text("config 0", tree), "more than 8192 files");

    for (const char* line :
         {"remote a\n", "local a\n", "client-nat snat 10.0.0.0 255.0.0.0 11.0.0.0\n", "http-proxy-option AGENT a\n"}) {
        std::string text = client_lines;
        for (int count = 0; count < 5000; ++count) text += line;
        check_mentions(refusal_of_text(text), "there are more than");
    }
}
