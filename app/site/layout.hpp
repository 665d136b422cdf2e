#pragma once

#include <string_view>

/// The names in a site folder, as docs/site.md promises them.
namespace vpn::app::site_file {

inline constexpr std::string_view format = "format";
inline constexpr std::string_view unfinished = "unfinished";  ///< `format`, until `vpn init` has written all else
inline constexpr std::string_view server_config = "server.conf";
inline constexpr std::string_view client_config = "client.conf";
inline constexpr std::string_view ca_certificate = "ca.crt";
inline constexpr std::string_view ca_key = "ca.key";
inline constexpr std::string_view server_certificate = "server.crt";
inline constexpr std::string_view server_key = "server.key";
inline constexpr std::string_view wrap_key = "tls-crypt-v2.key";
inline constexpr std::string_view crl = "crl.pem";
inline constexpr std::string_view clients = "clients";
inline constexpr std::string_view client_suffix = ".pem";
// Since format 2.
inline constexpr std::string_view client_files = "ccd";
inline constexpr std::string_view groups = "groups";
inline constexpr std::string_view branches = "branches.conf";
inline constexpr std::string_view addresses = "addresses.txt";

/// The content of `format`.
inline constexpr std::string_view format_line = "vpn site 2";
inline constexpr std::string_view first_format_line = "vpn site 1";

}  // namespace vpn::app::site_file
