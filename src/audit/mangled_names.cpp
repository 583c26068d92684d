#include "audit/mangled_names.hpp"

namespace kbuild {

QualifiedName qualified_name_of(const std::string& symbol) {
  const auto start = match(symbol, "(_Z(T[VIS]|GV)?(N[KRO]*)?).*");
  if (!start) {
    return {.parts = {symbol}, .mangled = symbol};
  }
  QualifiedName name;
  std::size_t end = start->front().size();
  const bool is_nested = !start->at(2).empty();
  while (end < symbol.size() && (is_nested || name.parts.empty())) {
    const std::size_t digits = end + (symbol[end] == 'L' ? 1 : 0);  // L marks what is static.
    const std::size_t word =
        std::min(symbol.find_first_not_of("0123456789", digits), symbol.size());
    const auto length = parse_unsigned(symbol.substr(digits, word - digits));
    if (!length || *length > symbol.size() - word) {
      break;
    }
    name.parts.push_back(symbol.substr(word, *length));
    end = word + *length;
  }
  name.mangled = symbol.substr(0, end);
  return name;
}

}  // namespace kbuild
