#include "audit/initializer.hpp"

#include <algorithm>
#include <cstring>

namespace kbuild {
namespace {

struct Reference {
  std::uint64_t address = 0;
  bool is_lea = false;
};

bool is_initializer(const std::string& name) {
  return name.starts_with("_GLOBAL__sub_I_") || name.contains("__static_initialization_") ||
         name.starts_with("__cxx_global_var_init");
}

std::string_view bytes_from(const std::vector<Section>& sections, std::string_view name,
                            std::uint64_t address) {
  for (const Section& section : sections) {
    if (section.name == name && address - section.address < section.bytes.size()) {
      return section.bytes.substr(address - section.address);
    }
  }
  return {};
}

// An opcode, a ModRM byte that means disp32(%rip), and the distance from the instruction's end.
std::vector<Reference> references_in(std::string_view code, std::uint64_t start) {
  constexpr std::size_t length = 6;
  std::vector<Reference> references;
  for (std::size_t at = 0; at + length <= code.size(); ++at) {
    if ((static_cast<unsigned char>(code[at + 1]) & 0xC7U) == 0x05) {
      std::int32_t distance = 0;
      std::memcpy(&distance, &code[at + 2], sizeof distance);
      references.push_back({.address = start + at + length + static_cast<std::uint64_t>(distance),
                            .is_lea = code[at] == '\x8D'});
    }
  }
  return references;
}

}  // namespace

Initializer::Initializer(std::uint64_t object, const std::vector<DefinedSymbol>& symbols,
                         const std::vector<Section>& sections) {
  for (const DefinedSymbol& symbol : symbols) {
    if (!is_initializer(symbol.name)) {
      continue;
    }
    const auto code = bytes_from(sections, ".text", symbol.address).substr(0, symbol.size);
    const std::vector<Reference> references = references_in(code, symbol.address);
    if (!std::ranges::contains(references, object, &Reference::address)) {
      continue;
    }
    code_.push_back(code);
    for (const auto& [address, is_lea] : references) {
      const std::string_view bytes = bytes_from(sections, ".rodata", address);
      const std::string_view text = bytes.substr(0, bytes.find('\0'));
      if (!is_lea) {
        loaded_.push_back(bytes);
      } else if (match(text, "[A-Za-z_][A-Za-z0-9_]*")) {
        words_.emplace(text);
      }
    }
  }
}

bool Initializer::uses(std::string_view text) const {
  // A long text starts with a vector load, and a short one with an immediate value.
  constexpr std::size_t vector_bytes = 16;
  const std::string_view immediate = text.substr(0, text.size() < 4 ? 2 : 4);
  return words_.contains(std::string(text)) ||
         std::ranges::any_of(
             loaded_,
             [&](auto bytes) { return bytes.starts_with(text.substr(0, vector_bytes)); }) ||
         std::ranges::any_of(code_, [&](auto code) { return code.contains(immediate); });
}

}  // namespace kbuild
