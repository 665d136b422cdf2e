#pragma once

#include <functional>
#include <string>

#include "core/base/address.hpp"
#include "platform/fd.hpp"

namespace vpn::platform {

/// Makes this process root of a new user namespace, so that it can make network namespaces without privilege.
/// Call it before any thread exists.
void become_namespace_root();
bool can_make_namespaces();

/// Gives this process a mount namespace in which `file` is /etc/resolv.conf, and in which the host's caching resolvers,
/// which would look names up outside its network namespace, are out of reach.
void use_private_resolver(const std::string& file);

/// A nameless network namespace with its loopback up. It lasts while this object, a process or a socket refers to it,
/// so nothing is left behind however the program ends. Everything here throws an Error if the kernel refuses.
class NetworkNamespace {
public:
    /// Needs CAP_SYS_ADMIN.
    NetworkNamespace();
    /// Without CAP_SYS_ADMIN, it comes inside a user namespace where the user keeps their own id but is all-powerful.
    /// Then only enter() works, and only in a process with one thread.
    static NetworkNamespace for_any_user();

    /// Moves the calling thread there for good: for a child between fork and exec.
    void enter() const;
    /// Runs `work` there on the calling thread. Sockets that it opens and processes that it starts stay there.
    void run(const std::function<void()>& work) const;

    /// Makes a veth pair, named `device` at both ends and up. Each end gets its address.
    void connect(const Network& address, const NetworkNamespace& other, const Network& other_address,
                 const std::string& device = "wire") const;
    void add_route(const Network& destination, const IpAddress& gateway) const;
    /// Limits what `device` sends with a token bucket whose queue holds `queue_bytes`. Replaces an earlier limit.
    void shape(const std::string& device, std::uint64_t bits_per_second, std::uint32_t queue_bytes) const;

private:
    NetworkNamespace(Fd user, Fd network) : user_{std::move(user)}, network_{std::move(network)} {}

    Fd user_;
    Fd network_;
};

}  // namespace vpn::platform
