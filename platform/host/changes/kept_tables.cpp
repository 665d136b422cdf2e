#include "platform/host/changes/kept_tables.hpp"

#include "core/base/log.hpp"
#include "platform/files.hpp"

namespace vpn::platform {

int KeptTables::put(const std::string& name, std::vector<nft::Chain> chains) {
    if (!watch_) watch_ = nft::watch_changes();
    const int error = nft::replace_table(name, chains);
    if (error == 0) tables_[name] = std::move(chains);
    return error;
}

void KeptTables::restore() {
    if (!nft::reports_deleted_table(watch_)) return;
    const std::vector<std::string> present = nft::list_tables();
    for (const auto& [name, chains] : tables_) {
        if (std::ranges::count(present, name) > 0) continue;
        const int error = nft::replace_table(name, chains);
        log::limited(log::Level::warning, "another program deleted the nftables table {}; {}", name,
                     error == 0 ? "it is back" : "it cannot be put back: " + describe_errno(error));
    }
}

}  // namespace vpn::platform
