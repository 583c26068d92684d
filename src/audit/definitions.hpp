#pragma once

#include <functional>

#include "audit/rocm_reading.hpp"

namespace kbuild {

// Those of one file, found by their shape alone. An operator() has its class's name.
std::vector<Definition> definitions_in(BranchTokens tokens);

// The last word of each parameter's type, as in `half2` for `const half2* x`.
std::vector<std::string_view> parameter_types_of(const Definition& function);

// Leaves out what follows each `if (name)` or `if constexpr (name)` whose name is false.
std::vector<BranchToken> without_dead_branches(
    BranchTokens body, const std::function<bool(std::string_view)>& is_false);

// What the statements of a function's body do, as far as their shape tells.
struct Effects {
  bool any = false;     // More than declarations, barriers, checks and a return of nothing.
  bool result = false;  // An assignment, a store, an atomic operation or a returned value.
  bool launch = false;
  bool stops = false;  // An assertion, a trap or an exception.
};

Effects effects_of(BranchTokens body);

}  // namespace kbuild
