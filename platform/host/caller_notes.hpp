#pragma once

#include <map>
#include <string>

#include "core/base/address.hpp"

namespace vpn::platform {

/// The files by which the server behind port-share learns who is really calling. Each is named for the source of a
/// relayed connection and holds the caller's address, both as OpenVPN writes them: "[AF_INET]192.0.2.7:41000".
class CallerNotes {
public:
    static constexpr std::size_t most = 1024;

    /// Throws Error.
    void add(const std::string& folder, const Endpoint& source, const Endpoint& caller);
    void remove(const Endpoint& source);
    void clear();

private:
    std::map<Endpoint, std::string> paths_;
};

}  // namespace vpn::platform
