#include "core/config/load.hpp"

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/resolve/resolve.hpp"
#include "core/config/syntax/text_file.hpp"
#include "core/config/syntax/tokenisers.hpp"
#include "core/config/table/arguments.hpp"
#include "core/config/table/table.hpp"

namespace vpn {
namespace {

constexpr int max_include_depth = 16;

/// What `site` does to the lines below it. The usage tells a path from a keyword such as the `none` of `dh`.
void start_path_from(const std::string& folder, Directive& line) {
    const options::Option* option = options::find_option(line.name);
    if (option == nullptr || !line.has(0)) return;
    std::string_view usage = cut(option->usage, ' ').first;
    if (usage.starts_with('[')) usage = usage.substr(1, usage.find(']') - 1);
    const std::vector<std::string_view> choices = split(usage, '|');
    const auto may_be = [&](std::string_view word) { return std::ranges::count(choices, word) > 0; };
    const auto from_folder = [&](const std::string& path) { return path.starts_with('/') ? path : folder + path; };
    std::string& argument = line.args.front();
    if (argument.empty() || argument == inline_marker || argument == "stdin" || may_be(argument)) return;
    if (may_be("FILE") || may_be("FOLDER")) argument = from_folder(argument);
    if (!may_be("COMMAND")) return;
    std::vector<std::string> words = options::script_command(line).words;
    words.front() = from_folder(words.front());
    for (std::string& word : words) word = quote_word(word);
    argument = join(words, " ");
}

/// Feeds directives to the table in order, following `config` lines and <connection> blocks.
class ConfigLoader {
public:
    ConfigLoader(std::span<const std::string> arguments, const FileReader& files)
        : reader{files, draft}, files_{files} {
        draft.config.process.directory = files.working_directory;
        std::vector<Directive> flags = tokenise_flags(arguments);
        options::separate_profile(flags);
        for (Directive& flag : flags) apply(flag, "", 0);
        note_settings_after_blocks();
    }

    options::Draft draft;
    options::InputReader reader;

private:
    struct OpenFile {
        std::string path;
        bool is_site = false;
    };

    void apply(Directive& line, const std::string& file, int line_number) {
        const bool optional = options::strip_optional_prefix(line);
        const auto take = [&] {
            if (file_.is_site) start_path_from(draft.config.process.site, line);
            options::apply_directive(draft, line, optional);
        };
        if (!reader.attempt(take)) {
            reader.leave_out(line.name);
        } else if (line.name == "site") {
            enter_site(line);
        } else if (line.name == "config") {
            include(line);
        } else if (line.name == "connection") {
            read_block(line, file, line_number);
        } else if (draft.place == options::Place::main && draft.given("connection")) {
            after_blocks_.insert(line.name);
        }
    }

    void read_text(std::string_view text, const std::string& file, int lines_before) {
        FileTokeniser tokeniser{text, file, lines_before};
        while (std::optional<Directive> line = tokeniser.next()) apply(*line, file, tokeniser.line());
        if (!tokeniser.first_repair().empty() && draft.noted.insert(file + ": pasted").second) {
            draft.config.notes.push_back(tokeniser.first_repair() +
                                         ": curly quotes and odd spaces, as from a web page, are read as plain ones");
        }
    }

    void include(const Directive& line) {
        if (++depth_ > max_include_depth) {
            throw line.error(fmt::format("files are nested more than {} deep", max_include_depth),
                             "does one include itself?");
        }
        const std::string& name = line.text(0);
        if (name.empty()) throw line.error("the file name is empty", "name a file");
        const std::string path = name == "stdin" ? "/dev/stdin" : draft.absolute(name);
        if (draft.config.config_path.empty()) draft.config.config_path = path;
        const OpenFile outer = std::exchange(file_, {path});
        read_text(decode_text(reader.read(path, line.where())), name, 0);
        file_ = outer;
        --depth_;
    }

    void enter_site(const Directive& line) {
        if (file_.path.empty() || file_.path.starts_with("/dev/fd/") || file_.path == "/dev/stdin")
            throw line.error("this is in no folder", "name the site's server.conf with --config");
        std::string& site = draft.config.process.site;
        if (!site.empty()) throw line.error("there is a site already", "keep one such line");
        if (files_.find_site) site = files_.find_site(file_.path);
        if (site.empty()) site = file_.path.substr(0, file_.path.rfind('/') + 1);
        file_.is_site = true;
    }

    void read_block(const Directive& line, const std::string& file, int line_number) {
        if (!line.block)
            throw line.error("this must be a block", "put its lines between <connection> and </connection>");
        options::LinkDraft outer = draft.link;
        const std::size_t remotes_before = draft.remotes.size();
        draft.link.wrapping = {};
        draft.place = options::Place::connection_block;
        read_text(*line.block, file, line_number);
        draft.place = options::Place::main;
        if (draft.remotes.size() != remotes_before + 1) {
            throw line.error("a block must hold exactly one `remote`", "give each remote a block of its own");
        }
        draft.remotes.back().block = std::exchange(draft.link, std::move(outer));
        after_blocks_.clear();
    }

    void note_settings_after_blocks() {
        for (const std::string& name : after_blocks_) {
            const options::Option* option = options::find_option(name);
            const bool reaches_back = name == "remote" || name == "key-direction" || name == "connect-retry-max" ||
                                      name == "ignore-unknown-option";
            if (option != nullptr && !reaches_back &&
                (option->traits & (options::in_block | options::holds_file)) == options::in_block) {
                draft.note(name, "this does not apply to the <connection> blocks above it");
            }
        }
    }

    const FileReader& files_;
    OpenFile file_;
    int depth_ = 0;
    std::set<std::string> after_blocks_;
};

}  // namespace

Config load_config(std::span<const std::string> arguments, const FileReader& files) {
    ConfigLoader loader{arguments, files};
    return options::resolve(loader.draft, loader.reader);
}

Config load_device_config(std::span<const std::string> arguments, const FileReader& files) {
    ConfigLoader loader{arguments, files};
    options::resolve_device(loader.draft);
    return std::move(loader.draft.config);
}

Config load_cipher_config(std::span<const std::string> arguments, const FileReader& files) {
    ConfigLoader loader{arguments, files};
    options::Draft& draft = loader.draft;
    options::resolve_data_channel(draft);
    if (!draft.cipher.empty()) draft.config.data.ciphers = {draft.cipher};
    loader.reader.load_secret(draft.config.data.secret);
    return std::move(draft.config);
}

}  // namespace vpn
