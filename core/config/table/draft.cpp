#include "core/config/table/draft.hpp"

#include "core/base/format.hpp"

namespace vpn::options {

void add_remark(std::vector<std::string>& remarks, std::string remark) {
    if (remarks.size() < max_remarks && std::ranges::count(remarks, remark) == 0) remarks.push_back(std::move(remark));
}

std::string_view Draft::first_given(Names names) const {
    const auto* found = std::ranges::find_if(names, [this](std::string_view name) { return given(name); });
    return found == names.end() ? "" : *found;
}

std::string Draft::where(std::string_view name) const {
    const auto found = seen.find(name);
    return found != seen.end() ? found->second : fmt::format("--{}", name);
}

ConfigError Draft::error(std::string_view name, std::string_view problem, std::string_view fix) const {
    return {where(name), problem, fix};
}

void Draft::refuse(Names names, std::string_view problem, std::string_view fix) const {
    if (const std::string_view name = first_given(names); !name.empty()) throw error(name, problem, fix);
}

void Draft::ignore(Names names, std::string_view reason) {
    for (const std::string_view name : names) {
        if (given(name)) note(name, fmt::format("ignored: {}", reason));
    }
}

void Draft::note(std::string_view name, std::string_view text) {
    if (noted.emplace(name).second) add_remark(config.notes, fmt::format("{}: {}", where(name), text));
}

void Draft::warn(std::string_view name, std::string_view text) {
    add_remark(config.warnings, fmt::format("{}: {}", where(name), text));
}

std::string Draft::absolute(std::string_view path) const {
    if (path.empty() || path.starts_with('/')) return std::string{path};
    while (path.starts_with("./")) path.remove_prefix(std::min(path.find_first_not_of('/', 1), path.size()));
    const std::string& directory = config.process.directory;
    if (path.empty() || path == ".") return directory;
    return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", path);
}

std::string Draft::within_chroot(std::string_view path) const {
    // The helper opens a site's files, from outside.
    const bool is_in_site = !config.process.site.empty() && path.starts_with(config.process.site);
    if (path.empty() || config.process.chroot.empty() || is_in_site) return absolute(path);
    return fmt::format("{}{}{}", absolute(config.process.chroot), path.starts_with('/') ? "" : "/", path);
}

ConfigError Draft::lack(std::string_view problem, std::string_view fix) const {
    return {config.config_path.empty() ? "the command line" : config.config_path, problem, fix};
}

void assign_file(std::optional<crypto::InputFile>& file, const Directive& line, std::size_t index) {
    if (line.block) {
        file = crypto::InputFile{line.where(), "", *line.block};
        return;
    }
    const std::string& path = line.text(index);
    if (path.empty()) throw line.error("the file name is empty", "name a file");
    const bool announces_block_above = path == inline_marker && file && file->path.empty();
    if (!announces_block_above) file = crypto::InputFile{line.where(), path, {}};
}

}  // namespace vpn::options
