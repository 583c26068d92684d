#pragma once

#include <string>

#include "support/text.hpp"

namespace kbuild {

// C++ that instantiates these kernels, given by their symbols, in this order. It is a guess: a
// local type or an overloaded template has no such spelling, and then the text does not compile.
std::string kernel_roots(const Strings& symbols);

}  // namespace kbuild
