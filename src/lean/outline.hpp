#pragma once

#include <set>
#include <string_view>

#include "support/digest.hpp"
#include "support/text.hpp"

namespace kbuild {

// A hash of all in the project's preprocessed text that host code can depend on. It leaves out:
// - the bodies of kernels and of functions for the device alone, which the host can only name;
// - with `idle_lambdas`, the bodies of the lambdas that nvcc wraps (see device_parts.hpp);
// - a device variable's initialiser, which only the image holds;
// - device functions and variables, constants, types and aliases whose name nothing else in the
//   outline spells, as with lean headers;
// - where the code stands, and so the number that a macro puts next to the file's name.
//
// `pieces` are CutText::own. Those from `first_free` on have no import's text after them.
// `library_words` has a line for each word that the imports' host code spells. Throws Unprovable.
Digest host_outline(const Strings& pieces, std::size_t first_free, std::string_view library_words,
                    bool idle_lambdas);

// The string literals that stand only where that outline leaves out a body.
std::set<std::string> device_literals(const Strings& pieces);

std::string word_lines(std::string_view text);

}  // namespace kbuild
