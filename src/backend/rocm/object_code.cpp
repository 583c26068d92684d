#include "backend/rocm/object_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>

#include "backend/rocm/images.hpp"
#include "support/bytes.hpp"

namespace kbuild {
namespace {

// An address that is written at another one, in fields of `width` bytes.
struct AddressUse {
  std::vector<std::uint64_t> fields;
  std::uint64_t width = 4;
  std::uint64_t target = 0;
};

// The register pair that s_getpc_b64 fills. Its opcode differs in gfx9, gfx10 and later ones.
std::optional<std::uint64_t> program_counter_register(std::uint64_t word) {
  constexpr std::array<std::uint64_t, 3> encodings{0xBE801C00, 0xBE801F00, 0xBE804700};
  return contains(encodings, word & 0xFF80FFFFU) ? std::optional((word >> 16U) & 0x7FU)
                                                 : std::nullopt;
}

// The literal of an instruction that adds it to register `number`, if one is near.
std::optional<std::uint64_t> find_addition(std::string_view code, std::uint64_t from,
                                           std::uint64_t opcode, std::uint64_t number) {
  constexpr std::uint64_t reach = 16;  // Waits and a sign extension may come between.
  constexpr std::uint64_t literal_operand = 0xFF00;
  for (std::uint64_t at = from; at <= from + reach && at + 8 <= code.size(); at += 4) {
    if (field<std::uint32_t>(code, at) == (opcode | (number << 16U) | literal_operand | number)) {
      return at + 4;
    }
  }
  return std::nullopt;
}

// A code object is linked, so no relocation is left for its code. That finds each function and
// variable with s_getpc_b64, then s_add_u32 and s_addc_u32 of the distance's two halves.
void find_relative_addresses(const Section& text, std::vector<AddressUse>& uses) {
  constexpr std::uint64_t add = 0x80000000;
  constexpr std::uint64_t add_with_carry = 0x82000000;
  const std::string_view code = text.bytes;
  for (std::uint64_t at = 0; at + 4 <= code.size(); at += 4) {
    const auto pair = program_counter_register(field<std::uint32_t>(code, at));
    const auto low = pair ? find_addition(code, at + 4, add, *pair) : std::nullopt;
    if (!pair || !low) {
      continue;
    }
    if (const auto high = find_addition(code, *low + 4, add_with_carry, *pair + 1)) {
      const std::uint64_t distance =
          field<std::uint32_t>(code, *low) | (field<std::uint32_t>(code, *high) << 32U);
      uses.push_back({.fields = {text.address + *low, text.address + *high},
                      .target = text.address + at + 4 + distance});
    }
  }
}

std::string_view without_padding(std::string_view bytes) {
  return bytes.substr(0, bytes.find_last_not_of('\0') + 1);
}

bool is_text(std::string_view bytes) {
  const std::string_view text = without_padding(bytes);
  return !text.empty() && text.size() < bytes.size() &&
         std::ranges::all_of(
             text,
             [](char c) {
               const auto byte = static_cast<unsigned char>(c);
               return std::isprint(byte) != 0 || std::isspace(byte) != 0;
             });
}

class ObjectPieces {
 public:
  explicit ObjectPieces(const ElfFile& object) {
    std::vector<AddressUse> uses;
    for (const Relocation& relocation : object.relocations()) {
      if (relocation.section == 0) {
        uses.push_back({.fields = {relocation.offset},
                        .width = 8,
                        .target = relocation.symbol.address + relocation.addend});
      }
    }
    for (Section& section : object.sections()) {
      if (section.name.starts_with(".text")) {
        find_relative_addresses(section, uses);
      }
      if (section.address != 0) {
        sections_.emplace(section.index, std::move(section));
      }
    }
    for (const DefinedSymbol& symbol : object.defined_symbols()) {
      add_symbol(symbol);
    }
    add_unnamed_data(uses);
    for (const AddressUse& use : uses) {
      link(use);
    }
    for (KernelResources& kernel : read_hip_kernels(object)) {
      add_kernel(std::move(kernel));
    }
    for (const std::string& kernel : kernels_with_dynamic_stack(object)) {
      let_call_any_function(named_.at(kernel));
    }
  }

  ImageCode take() { return std::move(code_); }

 private:
  struct Span {
    std::uint64_t end = 0;
    std::size_t piece = 0;
  };

  void add_symbol(const DefinedSymbol& symbol) {
    const auto found = sections_.find(symbol.section);
    if (found == sections_.end() || symbol.size == 0) {
      return;
    }
    if (!spans_.contains(symbol.address)) {
      const Section& section = found->second;
      Piece piece{.symbol = symbol.name, .is_code = symbol.is_function};
      piece.bytes = section.bytes.empty()
                        ? fmt::format("{} zeros", symbol.size)
                        : slice(section.bytes, symbol.address - section.address, symbol.size);
      spans_[symbol.address] = {.end = symbol.address + symbol.size,
                                .piece = code_.add(std::move(piece))};
    }
    named_.emplace(symbol.name, spans_.at(symbol.address).piece);
  }

  std::optional<Piece::Reference> find(std::uint64_t address) const {
    const auto found = std::make_reverse_iterator(spans_.upper_bound(address));
    if (found == spans_.rend() || address >= found->second.end) {
      return std::nullopt;
    }
    return Piece::Reference{.target = found->second.piece, .offset = address - found->first};
  }

  // Literals have no symbol, and so no size. A string, or an entry of the offset table, ends where
  // the next thing starts. Other literals in a row count as one, since code may point into an
  // array's middle.
  void add_unnamed_data(const Section& section, const std::set<std::uint64_t>& starts) {
    const std::uint64_t section_end = section.address + section.bytes.size();
    const bool is_table = section.name == ".got";
    std::optional<std::uint64_t> run;
    for (auto next = starts.lower_bound(section.address); *next < section_end;) {
      const std::uint64_t start = *next;
      const std::uint64_t end = *++next;
      if (find(start)) {
        run.reset();
        continue;
      }
      const std::string_view bytes = section.bytes.substr(start - section.address, end - start);
      const bool stands_alone = is_table || is_text(bytes);
      if (stands_alone || !run) {
        run = start;
        spans_[start] = {.piece = code_.add({.is_code = is_table})};
      }
      Span& span = spans_.at(*run);
      span.end = end;
      const std::string_view whole = section.bytes.substr(*run - section.address, end - *run);
      code_.pieces[span.piece].bytes = is_table ? whole : without_padding(whole);
      run = stands_alone ? std::nullopt : run;
    }
  }

  void add_unnamed_data(const std::vector<AddressUse>& uses) {
    std::set<std::uint64_t> starts;
    for (const AddressUse& use : uses) {
      starts.insert(use.target);
    }
    for (const auto& [start, span] : spans_) {
      starts.insert({start, span.end});
    }
    for (const auto& [index, section] : sections_) {
      starts.insert({section.address, section.address + section.bytes.size()});
    }
    for (const auto& [index, section] : sections_) {
      if (!section.name.starts_with(".text")) {
        add_unnamed_data(section, starts);
      }
    }
  }

  // An address that leads to no piece stays in the bytes, where any change of it shows.
  void link(const AddressUse& use) {
    const auto from = find(use.fields.front());
    auto to = find(use.target);
    if (!from || !to) {
      return;
    }
    Piece& piece = code_.pieces[from->target];
    for (const std::uint64_t address : use.fields) {
      const std::uint64_t place = from->offset + (address - use.fields.front());
      if (place + use.width <= piece.bytes.size()) {
        piece.blank(place, use.width);
      }
    }
    to->place = from->offset;
    piece.references.push_back(*to);
  }

  // Its descriptor says how to start it, and at 16 how far away its code is.
  void add_kernel(KernelResources kernel) {
    const auto function = named_.find(kernel.name);
    const auto descriptor = named_.find(kernel.name + ".kd");
    if (function == named_.end() || descriptor == named_.end()) {
      throw_damaged_code(fmt::format("the kernel {} has no instructions", kernel.name));
    }
    Piece& settings = code_.pieces[descriptor->second];
    settings.symbol.clear();
    settings.blank(16, 8);
    Piece& piece = code_.pieces[function->second];
    const std::uint64_t size = piece.bytes.size();
    piece.bytes += settings.bytes;
    code_.kernels.push_back(
        {.resources = std::move(kernel), .piece = function->second, .size = size});
  }

  // The compiler could not tell what the kernel calls, as if it took that from a table of all
  // functions.
  void let_call_any_function(std::size_t kernel) {
    Piece table;
    for (const auto& [name, piece] : named_) {
      if (code_.pieces[piece].is_code &&
          !std::ranges::contains(code_.kernels, piece, &KernelCode::piece)) {
        table.references.push_back({.target = piece});
      }
    }
    const std::size_t target = code_.add(std::move(table));
    code_.pieces[kernel].references.push_back({.target = target});
  }

  std::map<std::size_t, Section> sections_;  // Those that are loaded.
  std::map<std::uint64_t, Span> spans_;      // By address.
  std::map<std::string, std::size_t> named_;
  ImageCode code_;
};

}  // namespace

ImageCode read_object_code(const ElfFile& code_object) { return ObjectPieces(code_object).take(); }

}  // namespace kbuild
