#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/config/client_settings.hpp"
#include "core/config/config.hpp"
#include "core/config/syntax/directive.hpp"

/// What the directives have said so far, before the whole is known and can be resolved.
namespace vpn::options {

inline constexpr std::array<const char*, 3> default_ciphers{"AES-256-GCM", "AES-128-GCM", "CHACHA20-POLY1305"};

/// Where the directives being read stand.
enum class Place : std::uint8_t { main, connection_block, push, client_file };

struct Protocol {
    enum class Side : std::uint8_t { by_role, dials, listens };

    Transport transport = Transport::udp;
    std::optional<Family> family;
    Side side = Side::by_role;
};

/// A `remote` or `local` line.
struct HostLine {
    std::string where;
    std::string host;
    std::optional<std::uint16_t> port;
    std::optional<Protocol> protocol;
};

/// The settings of a <connection> block, or those outside any.
struct LinkDraft {
    Protocol protocol;
    std::uint16_t remote_port = default_port;
    std::uint16_t local_port = default_port;
    std::vector<HostLine> locals;
    std::optional<bool> bind;
    bool ipv6_only = false;

    LinkConfig link;
    int link_mtu = 0;
    std::optional<int> tun_mtu_extra;
    std::optional<SizeLimit> mssfix;
    std::optional<int> exit_notify;

    Seconds retry_delay{1};
    Seconds max_retry_delay{3};  ///< short, so that a server that comes back is soon found
    std::optional<Seconds> connect_timeout;

    ProxyConfig proxy;  ///< there is none while its host is empty
    std::optional<crypto::InputFile> proxy_login;

    /// Never inherited: a block with no key of its own takes the outer one, wherever in the file that stands.
    WrappingConfig wrapping;
    std::optional<KeyDirection> key_direction;
};

struct RemoteDraft {
    HostLine line;
    std::optional<LinkDraft> block;  ///< unset: the settings outside any block apply
};

struct ServerDraft {
    bool multi_client = false;
    std::optional<Network> network;
    bool with_pool = true;
    std::optional<Network> ipv6_network;
    std::string bridge_gateway;  ///< what to push as `route-gateway`, if anything
    std::optional<crypto::InputFile> token_secret;
};

/// Until it is resolved, the paths in `config` are as they were written, and only inline files have their content.
struct Draft {
    using Names = std::initializer_list<std::string_view>;

    Config config;
    Place place = Place::main;

    LinkDraft link;
    std::vector<RemoteDraft> remotes;
    std::optional<Transport> only_transport;
    ServerDraft server;
    ClientSettings client;

    std::optional<DeviceType> device_type;
    std::string cipher;
    std::string fallback_cipher;
    bool always_offers_cipher = false;  ///< compat-mode, for peers before 2.5
    int key_bits = 0;
    std::optional<std::pair<Seconds, Seconds>> keepalive;
    int script_security = 1;
    ManagementConfig management;

    ExternalKeyConfig external_key;
    std::string card_id;

    std::optional<crypto::InputFile> crl;
    std::optional<crypto::InputFile> login_file;
    std::optional<crypto::InputFile> passphrase_file;
    std::optional<crypto::InputFile> management_password_file;

    std::set<int> dns_priorities;                  ///< of the `dns server` lines read so far
    std::set<std::string, std::less<>> ignorable;  ///< ignore-unknown-option
    bool forward_compatible = false;
    std::map<std::string, std::string, std::less<>> seen;  ///< for each directive's name, where it last stood
    std::set<std::string, std::less<>> noted;

    [[nodiscard]] bool given(std::string_view name) const { return seen.contains(name); }
    /// The first of these directives that was given; empty if none was.
    [[nodiscard]] std::string_view first_given(Names names) const;
    /// Where the directive last stood, or else its name as a flag.
    [[nodiscard]] std::string where(std::string_view name) const;
    [[nodiscard]] ConfigError error(std::string_view name, std::string_view problem, std::string_view fix) const;
    /// Throws that error for the first of these directives that was given.
    void refuse(Names names, std::string_view problem, std::string_view fix) const;
    /// Notes of each that was given that it is ignored.
    void ignore(Names names, std::string_view reason);
    /// Adds a note about a directive, unless there is one already.
    void note(std::string_view name, std::string_view text);
    void warn(std::string_view name, std::string_view text);
    /// The path as seen from the working directory.
    [[nodiscard]] std::string absolute(std::string_view path) const;
    /// The same for a path that OpenVPN opens after `chroot`.
    [[nodiscard]] std::string within_chroot(std::string_view path) const;
    /// For what is missing altogether, so that no directive is to blame.
    [[nodiscard]] ConfigError lack(std::string_view problem, std::string_view fix) const;
};

/// Neither a hostile server nor a broken file can flood the log.
inline constexpr std::size_t max_remarks = 64;
/// Adds to a list of notes or warnings, unless it is full or has the remark already.
void add_remark(std::vector<std::string>& remarks, std::string remark);

/// Sets `file` to the one that an argument names, or to the directive's inline block.
void assign_file(std::optional<crypto::InputFile>& file, const Directive& line, std::size_t index = 0);

}  // namespace vpn::options
