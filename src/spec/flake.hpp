#pragma once

#include <string_view>

#include "support/text.hpp"

namespace kbuild {

// One warning for each kernel-builder override that a flake.nix sets, since kbuild reads none.
Strings flake_warnings(std::string_view flake);

}  // namespace kbuild
