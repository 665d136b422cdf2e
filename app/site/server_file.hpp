#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "app/site/layout.hpp"
#include "core/base/address.hpp"
#include "core/config/syntax/directive.hpp"

namespace vpn::options {
struct Draft;
}

namespace vpn::app {

/// A site's server.conf, as the administrator has left it. It is not loaded as a server would load it, since it may
/// name files that only the server's machine has. Everything throws Error.
class ServerFile {
public:
    ServerFile(std::string dir, std::string_view raw, std::string_view name = site_file::server_config);

    [[nodiscard]] bool says(std::string_view directive) const { return last(directive) != nullptr; }
    /// Whether the directive leads to the site's file or folder of this name.
    [[nodiscard]] bool names(std::string_view directive, std::string_view name) const;
    /// Throws ConfigError unless the tunnel can carry this network, and the server has no other use for it.
    void require_room_for(const Network& subnet) const;
    /// Throws if something on this machine listens where the server would. Whoever runs it, and however, that shows.
    void require_stopped() const;

    /// The end of a server.conf, where it names the site's files. `left_out` are directives that it has already.
    [[nodiscard]] std::string site_section(const std::set<std::string_view>& left_out = {}) const;
    /// For format 2. The lines that name the site's files, here or where it once was, make way for site_section().
    /// That goes last, so that the administrator's relative paths mean what they did.
    [[nodiscard]] crypto::SecretText upgraded_text() const;

private:
    struct Line {
        Directive directive;
        int number;
    };

    [[nodiscard]] const Line* last(std::string_view directive) const;
    [[nodiscard]] options::Draft draft_of(std::initializer_list<std::string_view> directives) const;
    [[nodiscard]] std::string path_of(const Line& line) const;
    [[nodiscard]] bool leads_to(const Line& line, std::string_view name) const;
    [[nodiscard]] bool once_led_to(const Line& line, std::string_view name) const;
    [[nodiscard]] bool has_room_for_names() const;
    void require_plain_includes(int depth) const;

    std::string dir_;
    crypto::SecretText text_;
    std::vector<Line> lines_;
};

}  // namespace vpn::app
