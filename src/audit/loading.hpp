#pragma once

#include <string>

#include "audit/finding.hpp"
#include "support/elf.hpp"

namespace kbuild {

// These give an error for what fails on every machine, were the library loaded.

// What the dynamic loader would refuse. `path` is the library's among the variant's `files`, and
// `platform` is like "x86_64-linux", or empty.
Findings check_loader(const ElfFile& library, const fs::path& path, const std::string& platform,
                      const FileSet& files);

// Whether Python can import the library as `module`.
Findings check_module_init(const ElfFile& library, const std::string& module);

}  // namespace kbuild
