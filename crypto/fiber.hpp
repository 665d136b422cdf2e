#pragma once

#include <functional>
#include <memory>

namespace vpn::crypto {

/// Runs a function on a stack of its own, on the caller's thread, so that it can stop halfway and go on later.
/// OpenSSL's ASYNC jobs do the same, but on 32 KiB of heap with no guard page, and behind the sanitizers' backs.
class Fiber {
public:
    /// The body must not throw, and must have returned before this is destroyed.
    explicit Fiber(std::function<void()> body);
    ~Fiber();

    /// Runs the body until it pauses or returns. True if it has returned.
    bool resume();
    /// For the body.
    void pause();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace vpn::crypto
