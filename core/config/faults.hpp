#pragma once

#include <functional>

#include "core/base/error.hpp"

namespace vpn {

/// Is given each fault after which checking can go on. Where there is none, the first fault is thrown.
using FaultHandler = std::function<void(const Error&)>;

/// Whether the step succeeded.
template <typename Step>
bool attempt(const FaultHandler& on_fault, const Step& step) {
    try {
        step();
        return true;
    } catch (const Error& error) {
        if (!on_fault) throw;
        on_fault(error);
        return false;
    }
}

}  // namespace vpn
