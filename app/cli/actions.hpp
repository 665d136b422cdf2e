#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vpn::app {

/// --check, given the other flags: loads everything and prints what it understood. It needs no privilege, and does not
/// prompt, resolve names, run scripts or create files. Throws Error.
void run_check(const std::vector<std::string>& arguments);

/// `--genkey TYPE [FILE]` in all its forms. A file gets mode 0600 and is never overwritten; with none, the key goes to
/// standard output. Throws Error.
void generate_key(const std::vector<std::string>& arguments);

// The flags that only print. Each throws Error if it cannot.

/// The topic is empty, a directive's name, "all", "flags" or "markdown".
void print_help(std::string_view topic);
void print_version();
void print_ciphers();
void print_digests();
/// Given the words after --show-pkcs11-ids.
void print_card_ids(const std::vector<std::string>& arguments);

/// Writes to standard output, and does not let a full disk pass.
void print(std::string_view text);

// --mktun and --rmtun, given the other flags. Both throw Error.

void make_device(const std::vector<std::string>& arguments);
void remove_device(const std::vector<std::string>& arguments);

/// --test-crypto, given the other flags: passes a packet of every size through each cipher and back. Throws Error.
void test_crypto(const std::vector<std::string>& arguments);

const std::vector<std::string>& subcommand_names();

/// Runs the subcommand that the first argument names, and returns the exit status. Throws Error.
int run_subcommand(const std::vector<std::string>& arguments);

}  // namespace vpn::app
