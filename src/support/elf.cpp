#include "support/elf.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <gelf.h>

#include "support/error.hpp"

namespace kbuild {
namespace {

Elf* open_elf(const Descriptor& file) {
  [[maybe_unused]] static const unsigned initialised = elf_version(EV_CURRENT);
  return elf_begin(file.number(), ELF_C_READ_MMAP, nullptr);
}

}  // namespace

ElfFile::ElfFile(const fs::path& path)
    : file_(Descriptor::open(path, O_RDONLY)), elf_(open_elf(file_), elf_end) {
  if (!elf_ || elf_kind(elf_.get()) != ELF_K_ELF) {
    throw Error(fmt::format("{} is not an ELF file", path.string()));
  }
}

std::string_view ElfFile::section(std::string_view name) const {
  std::size_t names = 0;
  elf_getshdrstrndx(elf_.get(), &names);
  for (Elf_Scn* section = elf_nextscn(elf_.get(), nullptr); section != nullptr;
       section = elf_nextscn(elf_.get(), section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) {
      continue;
    }
    const char* found = elf_strptr(elf_.get(), names, header.sh_name);
    if (found != nullptr && name == found) {
      const Elf_Data* data = elf_rawdata(section, nullptr);
      if (data != nullptr && data->d_buf != nullptr) {
        return {static_cast<const char*>(data->d_buf), data->d_size};
      }
    }
  }
  return {};
}

}  // namespace kbuild
