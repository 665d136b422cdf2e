#pragma once

#include <map>
#include <string>
#include <vector>

#include "platform/net/nftables.hpp"

namespace vpn::platform {

/// A tunnel's nftables tables, put back whenever another program deletes them, as reloading the host's firewall does.
class KeptTables {
public:
    /// Makes or replaces the table. Returns 0 or an errno.
    [[nodiscard]] int put(const std::string& name, std::vector<nft::Chain> chains);
    /// Leaves the table to whoever deletes it.
    void release(const std::string& name) { tables_.erase(name); }

    /// Becomes readable when restore() should be called. -1 until there has been a table.
    [[nodiscard]] int watch() const { return watch_.get(); }
    void restore();

private:
    std::map<std::string, std::vector<nft::Chain>> tables_;
    Fd watch_;
};

}  // namespace vpn::platform
