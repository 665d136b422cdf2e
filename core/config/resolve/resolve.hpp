#pragma once

#include "core/config/load.hpp"
#include "core/config/table/draft.hpp"

/// From what was said to what is meant: defaults, expansions and checks across directives. All throw ConfigError.
namespace vpn::options {

/// Reads files for a draft, within the limits of one load, and records them in its Config.
class InputReader {
public:
    InputReader(const FileReader& files, Draft& draft) : files_{files}, draft_{draft} {}

    /// `where` is the directive to blame.
    crypto::SecretText read(const std::string& path, std::string_view where);
    std::vector<std::string> list(const std::string& path, std::string_view where);
    /// Makes the path absolute and fills in the content, unless it is inline.
    void load_key(crypto::InputFile& file);
    void load_key(std::optional<crypto::InputFile>& file);
    /// The same for a file that others should not be able to read.
    void load_secret(std::optional<crypto::InputFile>& file);
    /// The first line, exactly as it stands.
    crypto::SecretText load_password(const crypto::InputFile& file);
    /// The first line, and the second if there is one.
    Login load_login(const crypto::InputFile& file);

    /// See FileReader::on_fault.
    template <typename Step>
    bool attempt(const Step& step) {
        const FaultHandler handler = [this](const Error& error) { report(error); };
        return vpn::attempt(files_.on_fault ? handler : nullptr, step);
    }
    /// Its line was faulty. That the directive is then missing is not another fault.
    void leave_out(const std::string& directive);
    [[nodiscard]] std::size_t faults() const { return faults_; }

private:
    void report(const Error& error);
    void note_secret(const crypto::InputFile& file);
    crypto::SecretText raw_content(const crypto::InputFile& file);
    std::pair<crypto::SecretText, crypto::SecretText> first_lines(const crypto::InputFile& file);

    const FileReader& files_;
    Draft& draft_;
    std::size_t bytes_read_ = 0;
    std::size_t files_read_ = 0;
    std::size_t faults_ = 0;
    std::set<std::string, std::less<>> left_out_;
};

/// Runs the steps below in order, and gives up the draft's Config.
Config resolve(Draft& draft, InputReader& reader);

void resolve_mode_and_role(Draft& draft);
void resolve_data_channel(Draft& draft);
void resolve_device(Draft& draft);
void resolve_server(Draft& draft);
void resolve_links(Draft& draft, InputReader& reader);
void resolve_identity(Draft& draft, InputReader& reader);
void resolve_process(Draft& draft, InputReader& reader);

/// A part of resolve_identity(). Takes pkcs11: URIs out of `cert` and `key`.
void resolve_external_key(Draft& draft);
/// Whether this is a server with tls-crypt-v2.
bool takes_client_keys(const Config& config);
/// What `mssfix` is when nobody sets it.
SizeLimit default_mssfix(const LinkConfig& link);
/// Refuses a framing that is not allowed or not built in, and warns of one that compresses.
void check_framing(Draft& draft);

}  // namespace vpn::options
