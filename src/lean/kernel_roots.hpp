#pragma once

#include <string>

#include "lean/declarations.hpp"
#include "support/text.hpp"

namespace kbuild {

// C++ that instantiates these kernels, given by their symbols, in this order. It is a guess: a
// local type or an overloaded template has no such spelling, and then the text does not compile.
std::string kernel_roots(const Strings& symbols);

// Equal for two device passes of one source if their host code is the same: the author's text less
// the device's functions, and all declarations whose names that leads to.
std::string hash_of_kernel_choice(const Preprocessed& text, const std::vector<Declaration>& all);

}  // namespace kbuild
