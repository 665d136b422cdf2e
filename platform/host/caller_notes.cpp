#include "platform/host/caller_notes.hpp"

#include "core/base/format.hpp"
#include "core/base/log.hpp"
#include "platform/files.hpp"

namespace vpn::platform {
namespace {

std::string with_family_tag(const Endpoint& endpoint) {
    return fmt::format("[AF_INET{}]{}:{}", endpoint.address.is_v4() ? "" : "6", endpoint.address, endpoint.port);
}

}  // namespace

void CallerNotes::add(const std::string& folder, const Endpoint& source, const Endpoint& caller) {
    remove(source);
    if (paths_.size() == most) throw Error{fmt::format("the helper refuses to note more than {} callers", most), ""};
    std::string path = absolute_path(with_family_tag(source), folder);
    // The other server has a user of its own, so the folder's mode must say who may read.
    replace_file(path, with_family_tag(caller), public_file, Durability::cached);
    paths_.emplace(source, std::move(path));
}

void CallerNotes::remove(const Endpoint& source) try {
    if (const auto note = paths_.extract(source)) remove_file(note.mapped());
} catch (const Error& error) {
    log::limited(log::Level::warning, "{}", error.what());
}

void CallerNotes::clear() {
    while (!paths_.empty()) remove(Endpoint{paths_.begin()->first});
}

}  // namespace vpn::platform
