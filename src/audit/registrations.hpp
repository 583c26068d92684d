#pragma once

#include <string>

#include "audit/finding.hpp"
#include "support/elf.hpp"

namespace kbuild {

// Judges the TORCH_LIBRARY blocks that were compiled into the library, whatever macros and
// conditions stood around them. A library without a symbol table shows none.
Findings check_registrations(const ElfFile& library, const std::string& ops_id);

}  // namespace kbuild
