#include "support/elf.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <gelf.h>

#include <map>

#include "support/error.hpp"

namespace kbuild {
namespace {

Elf* open_elf(const Descriptor& file) {
  [[maybe_unused]] static const unsigned initialised = elf_version(EV_CURRENT);
  return elf_begin(file.number(), ELF_C_READ_MMAP, nullptr);
}

struct Table {
  Elf_Data* data = nullptr;
  std::size_t strings = 0;  // The index of its string table.
};

Table find_table(Elf* elf, GElf_Word type) {
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) != nullptr && header.sh_type == type) {
      return {.data = elf_getdata(section, nullptr), .strings = header.sh_link};
    }
  }
  return {};
}

std::string string_at(Elf* elf, const Table& table, std::size_t offset) {
  const char* text = elf_strptr(elf, table.strings, offset);
  return text != nullptr ? text : "";
}

std::map<GElf_Half, std::string> needed_versions(Elf* elf) {
  std::map<GElf_Half, std::string> names;
  const Table table = find_table(elf, SHT_GNU_verneed);
  // Both lists are chained by offsets, and end at a zero.
  GElf_Verneed library{.vn_next = 1};
  for (std::size_t at = 0; library.vn_next != 0 &&
                           gelf_getverneed(table.data, static_cast<int>(at), &library) != nullptr;
       at += library.vn_next) {
    GElf_Vernaux version{.vna_next = 1};
    for (std::size_t entry = at + library.vn_aux;
         version.vna_next != 0 &&
         gelf_getvernaux(table.data, static_cast<int>(entry), &version) != nullptr;
         entry += version.vna_next) {
      names[version.vna_other] = string_at(elf, table, version.vna_name);
    }
  }
  return names;
}

}  // namespace

ElfFile::ElfFile(const fs::path& path)
    : file_(Descriptor::open(path, O_RDONLY)), elf_(open_elf(file_), elf_end) {
  if (!elf_ || elf_kind(elf_.get()) != ELF_K_ELF) {
    throw Error(fmt::format("{} is not an ELF file", path.string()));
  }
}

std::vector<ImportedSymbol> ElfFile::imported_symbols() const {
  auto versions = needed_versions(elf_.get());
  const Table symbols = find_table(elf_.get(), SHT_DYNSYM);
  const Table indices = find_table(elf_.get(), SHT_GNU_versym);
  std::vector<ImportedSymbol> imported;
  GElf_Sym symbol;
  for (int i = 1; gelf_getsym(symbols.data, i, &symbol) != nullptr; ++i) {
    if (symbol.st_shndx == SHN_UNDEF) {
      GElf_Versym index = 0;
      gelf_getversym(indices.data, i, &index);
      imported.push_back(
          {.name = string_at(elf_.get(), symbols, symbol.st_name), .version = versions[index]});
    }
  }
  return imported;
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
