#include "lean/kernel_roots.hpp"

#include <fmt/format.h>

#include "lean/selection.hpp"
#include "support/elf.hpp"

namespace kbuild {
namespace {

int depth_change(char mark) {
  return static_cast<int>(mark == '(' || mark == '<') -
         static_cast<int>(mark == ')' || mark == '>');
}

// "ns::f<T>" from "R ns::f<T>(A, B)".
std::string_view function_name(std::string_view signature) {
  std::size_t end = signature.size();
  for (int depth = 0; end > 0 && (depth != 0 || end == signature.size());) {
    depth += depth_change(signature[--end]);
  }
  std::size_t start = end;
  for (int depth = 0; start > 0 && (depth != 0 || signature[start - 1] != ' ');) {
    depth += depth_change(signature[--start]);
  }
  return signature.substr(start, end - start);
}

// The demangler writes a function among template arguments as "&(R f<T>(A))".
std::string with_plain_addresses(std::string name) {
  for (std::size_t at = name.rfind("&("); at != std::string::npos; at = name.rfind("&(", at)) {
    std::size_t end = at + 2;
    for (int depth = 1; depth > 0 && end < name.size(); ++end) {
      depth += depth_change(name[end]);
    }
    const std::string inner = name.substr(at + 2, end - at - 3);
    name.replace(at + 1, end - at - 1, "::" + std::string(function_name(inner)));
  }
  return name;
}

}  // namespace

std::string kernel_roots(const Strings& symbols) {
  std::string uses;
  for (const std::string& symbol : symbols) {
    const std::string signature = replace_all(demangled(symbol), "(anonymous namespace)::", "");
    // Any other kernel is there unasked.
    if (const std::string_view name = function_name(signature); name.ends_with('>')) {
      uses += fmt::format("  *roots++ = (void*)&::{};\n", with_plain_addresses(std::string(name)));
    }
  }
  return fmt::format("# 1 \"{}\"\nvoid {}roots(void** roots) {{\n{}}}\n", roots_file, unit_prefix, uses);
}

}  // namespace kbuild
