#pragma once

#include <memory>
#include <string_view>

#include "support/files.hpp"

struct Elf;

namespace kbuild {

class ElfFile {
 public:
  explicit ElfFile(const fs::path& path);

  // Empty if there is no such section. Valid as long as this object.
  std::string_view section(std::string_view name) const;

 private:
  Descriptor file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
};

}  // namespace kbuild
