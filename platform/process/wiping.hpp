#pragma once

#include <functional>

/// Passwords, PINs and tokens pass through ordinary strings, messages and environments in each of our processes. Rather
/// than chase every copy, the program wipes all that it frees (wiping.cpp replaces operator delete), and each loop that
/// handles secrets wipes its stack before it waits. So a secret is gone once the objects that held it are.
namespace vpn::platform {

/// Takes turns until one returns false, and before each wipes the stack that the last one used: short strings and
/// formatting leave their text there.
void repeat_wiping_stack(const std::function<bool()>& turn);

}  // namespace vpn::platform
