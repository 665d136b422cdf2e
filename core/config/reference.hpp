#pragma once

#include <string>
#include <string_view>

/// Text made from the table of directives.
namespace vpn {

/// One directive's usage and meaning. Throws ConfigError, with the nearest name, if there is none such.
std::string describe_directive(std::string_view name);
/// Those of all that are supported, by subject.
std::string describe_directives();
/// The names that work as flags, one to a line, for shell completion.
std::string list_flags();
/// The whole of docs/directives.md.
std::string directive_reference();

}  // namespace vpn
