#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lean/lean_text.hpp"
#include "support/elf.hpp"

namespace kbuild {

struct DeviceSymbol {
  enum class Kind : std::uint8_t {
    kernel,
    function,
    variable,           // Placed where it is first used, as Clang does.
    declared_variable,  // Placed where it is declared, as nvcc does.
  };

  std::string name;  // Mangled. Empty for a constant without a symbol.
  Kind kind = Kind::kernel;
  bool is_shared = false;   // In a block's memory.
  bool is_demoted = false;  // PTX declares it inside of its only user.
  std::string literal;      // Of a string in PTX, as source would most likely spell it.
};

std::vector<DeviceSymbol> symbols_in_ptx(std::string_view ptx);
std::vector<DeviceSymbol> symbols_in_hip_object(const ElfFile& object);

// For comparing unoptimised PTX. From sm_100 on, that lists variables in no fixed order. Optimised
// PTX has these where they are declared, so their order says nothing.
std::string with_plain_variables_sorted(std::string_view ptx);

// Compilers order and number an image's symbols by their first use, even in code that is never
// emitted. Library code that lean headers drop can have used a library's functions and constants,
// but never the author's. What was inlined has no place of its own. So an image is the real one if
// it holds nothing else of the toolchain's. Throws Unprovable if it does.
void require_settled_order(const std::vector<DeviceSymbol>& symbols, const LeanText& lean);

}  // namespace kbuild
