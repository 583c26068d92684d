#pragma once

#include "audit/rocm_reading.hpp"

namespace kbuild {

// Those of one file, found by their shape alone. An operator() has its class's name, and any other
// operator is called "operator".
std::vector<Definition> definitions_in(BranchTokens tokens);

// What the statements of a function's body do, as far as their shape tells.
struct Effects {
  bool any = false;     // More than declarations, barriers, checks and a return of nothing.
  bool result = false;  // An assignment, a store, an atomic operation or a returned value.
  bool launch = false;
  bool stops = false;  // An assertion, a trap or an exception.
};

Effects effects_of(BranchTokens body);

}  // namespace kbuild
