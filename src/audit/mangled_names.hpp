#pragma once

#include "support/text.hpp"

namespace kbuild {

// The start of a symbol, which says what it is called but not what it takes.
struct QualifiedName {
  Strings parts;        // "at", "cuda", "getDevice". A C name is its one part.
  std::string mangled;  // "_ZN2at4cuda9getDevice"
};

// It ends before a template's arguments, a constructor or an operator. Not all of Clang's names can
// be demangled, but they all start in this way.
QualifiedName qualified_name_of(const std::string& symbol);

}  // namespace kbuild
