#include "core/config/resolve/resolve.hpp"

#include "core/base/format.hpp"
#include "core/config/syntax/text_file.hpp"

namespace vpn::options {
namespace {

constexpr std::size_t max_input_files = 8192;
constexpr std::size_t max_total_input = 4 * max_input_file_size;

}  // namespace

crypto::SecretText InputReader::read(const std::string& path, std::string_view where) {
    if (++files_read_ > max_input_files || bytes_read_ > max_total_input) {
        throw ConfigError{where,
                          fmt::format("the configuration leads to more than {} files or {} MiB", max_input_files,
                                      max_total_input >> 20),
                          "look for a file that is included again and again"};
    }
    crypto::SecretText content = blaming(where, [&] { return files_.read(path); });
    if (content.size() > max_input_file_size) {
        throw ConfigError{where, fmt::format("{} is larger than {} MiB", in_quotes(path), max_input_file_size >> 20),
                          "is it the right file?"};
    }
    bytes_read_ += content.size();
    std::vector<std::string>& known = draft_.config.files_read;
    if (std::ranges::count(known, path) == 0) known.push_back(path);
    return content;
}

std::vector<std::string> InputReader::list(const std::string& path, std::string_view where) {
    return blaming(where, [&] { return files_.list(path); });
}

crypto::SecretText InputReader::raw_content(const crypto::InputFile& file) {
    if (file.path == inline_marker) {
        throw ConfigError{file.where, "an inline block is announced, but there is none", "add it, or name a file"};
    }
    return file.path.empty() ? file.content : read(draft_.absolute(file.path), file.where);
}

void InputReader::load_key(crypto::InputFile& file) {
    file.content = decode_key_file(raw_content(file));
    file.path = draft_.absolute(file.path);
}

void InputReader::load_key(std::optional<crypto::InputFile>& file) {
    if (file) attempt([&] { load_key(*file); });
}

void InputReader::load_secret(std::optional<crypto::InputFile>& file) {
    if (file) note_secret(*file);
    load_key(file);
}

void InputReader::note_secret(const crypto::InputFile& file) {
    if (!file.path.empty()) draft_.config.secret_files.push_back(draft_.absolute(file.path));
}

std::pair<crypto::SecretText, crypto::SecretText> InputReader::first_lines(const crypto::InputFile& file) {
    constexpr std::size_t longest_line = 4096;
    const crypto::SecretText text = decode_text(raw_content(file));
    const auto [first, rest] = cut(text, '\n');
    const std::string_view second = cut(rest, '\n').first;
    for (const std::string_view line : {first, second}) {
        if (line.size() > longest_line || has_control_character(line)) {
            throw file.error("does not hold lines of plain text", "is it the right file?");
        }
    }
    if (first.empty()) throw file.error("has nothing on its first line", "fill it in, or remove the empty line");
    return {crypto::SecretText{first}, crypto::SecretText{second}};
}

crypto::SecretText InputReader::load_password(const crypto::InputFile& file) {
    note_secret(file);
    return first_lines(file).first;
}

Login InputReader::load_login(const crypto::InputFile& file) {
    auto [user, password] = first_lines(file);
    if (!password.empty()) note_secret(file);
    return {std::string{std::string_view{user}}, std::move(password)};
}

void InputReader::leave_out(const std::string& directive) {
    draft_.seen.erase(directive);
    left_out_.insert(directive);
}

void InputReader::report(const Error& error) {
    ++faults_;
    const std::string_view text = error.what();
    for (const std::string_view word : split(text.substr(std::min(text.rfind(" add "), text.size())), ' ')) {
        const std::string_view name = word.substr(word.starts_with("--") ? 2 : 0);
        if (left_out_.contains(name.substr(0, name.find(',')))) return;
    }
    files_.on_fault(error);
}

Config resolve(Draft& draft, InputReader& reader) {
    const std::size_t faults_in_lines = reader.faults();
    if (reader.attempt([&] { resolve_mode_and_role(draft); })) {
        const bool has_ciphers = reader.attempt([&] { resolve_data_channel(draft); });
        const bool has_device = reader.attempt([&] { resolve_device(draft); });
        if (has_device) reader.attempt([&] { resolve_server(draft); });
        if (has_ciphers && has_device) reader.attempt([&] { resolve_links(draft, reader); });
        reader.attempt([&] { resolve_identity(draft, reader); });
    }
    reader.attempt([&] { resolve_process(draft, reader); });
    draft.config.is_resolved = reader.faults() == faults_in_lines;
    return std::move(draft.config);
}

}  // namespace vpn::options
