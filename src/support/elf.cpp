#include "support/elf.hpp"

#include <cxxabi.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <gelf.h>

#include <cstdlib>
#include <map>

#include "support/error.hpp"

namespace kbuild {
namespace {

struct Table {
  Elf_Data* data = nullptr;
  std::size_t strings = 0;  // The index of its string table.
};

Error unreadable(std::string_view what) {
  return Error(fmt::format("cannot read {}: {}", what, elf_errmsg(-1)),
               {.hint = "if memory is short, free some or raise `ulimit -v`; if the file is "
                        "damaged, build or copy it again"});
}

Elf_Data* data_of(Elf_Scn* section) {
  Elf_Data* data = elf_getdata(section, nullptr);
  if (data == nullptr) {
    throw unreadable("a table of an ELF file");
  }
  return data;
}

Table find_table(Elf* elf, GElf_Word type) {
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) != nullptr && header.sh_type == type) {
      return {.data = data_of(section), .strings = header.sh_link};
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

DefinedSymbol symbol_at(Elf* elf, const Table& symbols, std::size_t index) {
  GElf_Sym symbol{};
  gelf_getsym(symbols.data, static_cast<int>(index), &symbol);
  GElf_Word section = symbol.st_shndx < SHN_LORESERVE ? symbol.st_shndx : 0;
  if (symbol.st_shndx == SHN_XINDEX) {
    gelf_getsymshndx(symbols.data, find_table(elf, SHT_SYMTAB_SHNDX).data, static_cast<int>(index),
                     &symbol, &section);
  }
  return {.name = string_at(elf, symbols, symbol.st_name),
          .index = index,
          .address = symbol.st_value,
          .size = symbol.st_size,
          .is_function = GELF_ST_TYPE(symbol.st_info) == STT_FUNC,
          .other = symbol.st_other,
          .section = section};
}

std::vector<DefinedSymbol> defined_in(Elf* elf, const Table& symbols) {
  std::vector<DefinedSymbol> defined;
  GElf_Sym symbol;
  for (int i = 1; gelf_getsym(symbols.data, i, &symbol) != nullptr; ++i) {
    if (symbol.st_shndx != SHN_UNDEF) {
      defined.push_back(symbol_at(elf, symbols, static_cast<std::size_t>(i)));
    }
  }
  return defined;
}

// An entry without an addend gets zero.
std::optional<GElf_Rela> relocation_at(Elf_Data* table, GElf_Word type, int index) {
  if (GElf_Rela entry; type == SHT_RELA && gelf_getrela(table, index, &entry) != nullptr) {
    return entry;
  }
  if (GElf_Rel entry; type == SHT_REL && gelf_getrel(table, index, &entry) != nullptr) {
    return GElf_Rela{.r_offset = entry.r_offset, .r_info = entry.r_info, .r_addend = 0};
  }
  return std::nullopt;
}

std::vector<GElf_Xword> dynamic_values(Elf* elf, GElf_Sxword tag) {
  const Table table = find_table(elf, SHT_DYNAMIC);
  std::vector<GElf_Xword> values;
  GElf_Dyn entry;
  for (int i = 0; gelf_getdyn(table.data, i, &entry) != nullptr; ++i) {
    if (entry.d_tag == tag) {
      values.push_back(entry.d_un.d_val);
    }
  }
  return values;
}

Strings dynamic_texts(Elf* elf, GElf_Sxword tag) {
  const Table table = find_table(elf, SHT_DYNAMIC);
  Strings texts;
  for (const GElf_Xword offset : dynamic_values(elf, tag)) {
    texts.push_back(string_at(elf, table, offset));
  }
  return texts;
}

// DF_STATIC_TLS would not tell: it is also set for a variable of another library's.
bool has_own_static_tls(Elf* elf, unsigned relocation) {
  const Table symbols = find_table(elf, SHT_DYNSYM);
  // Linkers put .rela.dyn before .rela.plt.
  const Table relocations = find_table(elf, SHT_RELA);
  GElf_Rela entry;
  for (int i = 0; gelf_getrela(relocations.data, i, &entry) != nullptr; ++i) {
    const auto index = static_cast<int>(GELF_R_SYM(entry.r_info));
    GElf_Sym symbol;
    if (GELF_R_TYPE(entry.r_info) == relocation &&
        (index == 0 ||
         (gelf_getsym(symbols.data, index, &symbol) != nullptr && symbol.st_shndx != SHN_UNDEF))) {
      return true;
    }
  }
  return false;
}

}  // namespace

ElfFile::ElfFile(const fs::path& path) : file_(Descriptor::open(path, O_RDONLY)) {
  open(path.string());
}

ElfFile::ElfFile(const Blob& blob) {
  if (blob.file().empty()) {
    bytes_ = std::make_unique<std::string>(blob.read());
  } else {
    file_ = Descriptor::open(blob.file(), O_RDONLY);
  }
  open("it");
}

void ElfFile::open(std::string_view name) {
  [[maybe_unused]] static const unsigned initialised = elf_version(EV_CURRENT);
  elf_.reset(bytes_ ? elf_memory(bytes_->data(), bytes_->size())
                    : elf_begin(file_.number(), ELF_C_READ_MMAP, nullptr),
             elf_end);
  // Without its section table, a library would pass every check for having no symbols.
  if (!elf_ || elf_kind(elf_.get()) != ELF_K_ELF || elf_nextscn(elf_.get(), nullptr) == nullptr) {
    throw Error(fmt::format("{} is not a whole ELF file", name));
  }
  // libelf goes on without a map of the file, and would then give each section as empty.
  if (elf_rawfile(elf_.get(), nullptr) == nullptr) {
    throw unreadable(name);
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
      imported.push_back({.name = string_at(elf_.get(), symbols, symbol.st_name),
                          .version = versions[index],
                          .weak = GELF_ST_BIND(symbol.st_info) == STB_WEAK});
    }
  }
  return imported;
}

Strings ElfFile::exported_symbols() const {
  Strings names;
  for (DefinedSymbol& symbol : defined_in(elf_.get(), find_table(elf_.get(), SHT_DYNSYM))) {
    names.push_back(std::move(symbol.name));
  }
  return names;
}

Strings ElfFile::undefined_symbols() const {
  const Table symbols = find_table(elf_.get(), SHT_SYMTAB);
  Strings names;
  GElf_Sym symbol;
  for (int i = 1; gelf_getsym(symbols.data, i, &symbol) != nullptr; ++i) {
    if (symbol.st_shndx == SHN_UNDEF) {
      names.push_back(string_at(elf_.get(), symbols, symbol.st_name));
    }
  }
  return names;
}

std::vector<DefinedSymbol> ElfFile::defined_symbols() const {
  const Table full = find_table(elf_.get(), SHT_SYMTAB);
  return defined_in(elf_.get(), full.data != nullptr ? full : find_table(elf_.get(), SHT_DYNSYM));
}

Strings ElfFile::needed_libraries() const { return dynamic_texts(elf_.get(), DT_NEEDED); }

std::optional<std::string> ElfFile::soname() const {
  const Strings names = dynamic_texts(elf_.get(), DT_SONAME);
  return names.empty() ? std::nullopt : std::optional(names.front());
}

Strings ElfFile::search_path() const {
  const Strings runpath = dynamic_texts(elf_.get(), DT_RUNPATH);
  return split(join(runpath.empty() ? dynamic_texts(elf_.get(), DT_RPATH) : runpath, ":"), ":");
}

unsigned ElfFile::machine() const {
  GElf_Ehdr header{};
  gelf_getehdr(elf_.get(), &header);
  return header.e_machine;
}

LoaderDemands ElfFile::loader_demands(unsigned static_tls_relocation) const {
  GElf_Ehdr header{};
  gelf_getehdr(elf_.get(), &header);
  const auto flags = dynamic_values(elf_.get(), DT_FLAGS_1);
  const auto has_flag = [&](GElf_Xword flag) { return !flags.empty() && (flags[0] & flag) != 0; };
  LoaderDemands demands{.is_shared_library = header.e_type == ET_DYN && !has_flag(DF_1_PIE),
                        .forbids_dlopen = has_flag(DF_1_NOOPEN)};
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_GNU_STACK) {
      demands.executable_stack = (segment.p_flags & GElf_Word{PF_X}) != 0;
    } else if (segment.p_type == PT_TLS && has_own_static_tls(elf_.get(), static_tls_relocation)) {
      demands.static_tls_bytes = segment.p_memsz;
    }
  }
  return demands;
}

std::string_view ElfFile::bytes() const {
  std::size_t size = 0;
  const char* start = elf_rawfile(elf_.get(), &size);
  return {start, size};
}

std::vector<Relocation> ElfFile::relocations() const {
  Elf* elf = elf_.get();
  std::vector<Relocation> relocations;
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr ||
        (header.sh_type != SHT_REL && header.sh_type != SHT_RELA)) {
      continue;
    }
    Elf_Scn* symbol_section = elf_getscn(elf, header.sh_link);
    GElf_Shdr symbol_header{};
    gelf_getshdr(symbol_section, &symbol_header);
    const Table symbols{.data = elf_getdata(symbol_section, nullptr),
                        .strings = symbol_header.sh_link};
    Elf_Data* table = data_of(section);
    for (int i = 0; const auto entry = relocation_at(table, header.sh_type, i); ++i) {
      relocations.push_back({.section = header.sh_info,
                             .offset = entry->r_offset,
                             .type = GELF_R_TYPE(entry->r_info),
                             .symbol = symbol_at(elf, symbols, GELF_R_SYM(entry->r_info)),
                             .addend = static_cast<std::uint64_t>(entry->r_addend)});
    }
  }
  return relocations;
}

std::vector<Section> ElfFile::sections() const {
  Table names;
  elf_getshdrstrndx(elf_.get(), &names.strings);
  const std::string_view file = bytes();
  std::vector<Section> sections;
  for (Elf_Scn* section = elf_nextscn(elf_.get(), nullptr); section != nullptr;
       section = elf_nextscn(elf_.get(), section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) != nullptr) {
      const bool has_bytes = header.sh_type != SHT_NOBITS && header.sh_offset <= file.size();
      sections.push_back({.name = string_at(elf_.get(), names, header.sh_name),
                          .address = header.sh_addr,
                          .size = header.sh_size,
                          .bytes = has_bytes ? file.substr(header.sh_offset, header.sh_size) : "",
                          .index = elf_ndxscn(section)});
    }
  }
  return sections;
}

std::string_view ElfFile::section(std::string_view name) const {
  for (const Section& section : sections()) {
    if (section.name == name) {
      if (section.bytes.size() != section.size) {
        throw Error(fmt::format("the file lacks the bytes of its section {}", name),
                    {.hint = "build or copy it again. A file of debug information holds no code"});
      }
      return section.bytes;
    }
  }
  return {};
}

bool is_shared_library_name(std::string_view path) {
  return path.contains(".so") && match(path, R"(.*\.so(\.[0-9]+)*)");
}

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text && name.starts_with("_Z") ? text.get() : name;
}

}  // namespace kbuild
