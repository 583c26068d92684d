#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.hpp"

struct Elf;

namespace kbuild {

struct ImportedSymbol {
  std::string name;
  std::string version;  // Such as "GLIBC_2.27". Empty if it has none.
};

class ElfFile {
 public:
  explicit ElfFile(const fs::path& path);

  // Empty if there is no such section. Valid as long as this object.
  std::string_view section(std::string_view name) const;

  // The undefined dynamic symbols, which stripping leaves in place.
  std::vector<ImportedSymbol> imported_symbols() const;

 private:
  Descriptor file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
};

}  // namespace kbuild
