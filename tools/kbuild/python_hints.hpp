#pragma once

#include <cstdint>
#include <string>

#include "support/text.hpp"

namespace kbuild {

// Who drives the Python package: a script through load or load_inline, or an installer such as pip.
enum class PythonCaller : std::uint8_t { script, installer };

// Rewrites a hint so that `caller`, who has no command line, can follow it. `options` are those
// that a build takes. A whole command in backquotes stays as it is.
std::string hint_for(PythonCaller caller, const std::string& hint, const Strings& options);

}  // namespace kbuild
