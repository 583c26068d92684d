#include "lean/kernel_roots.hpp"

#include <fmt/format.h>

#include <set>

#include "lean/device_parts.hpp"
#include "lean/selection.hpp"
#include "support/digest.hpp"
#include "support/elf.hpp"

namespace kbuild {
namespace {

using Kind = Declaration::Kind;

bool is_constant(const Preprocessed& text, const Declaration& one) {
  return head_has(text, one, {"constexpr", "consteval"}) ||
         (one.kind == Kind::variable && head_has(text, one, {"const"}));
}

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

std::string hash_of_kernel_choice(const Preprocessed& text, const std::vector<Declaration>& all) {
  std::vector<bool> counts;
  for (const Preprocessed::Token& token : text.tokens) {
    counts.push_back(token.origin == TextOrigin::author);
  }
  const DeviceFunctions functions(text, all);
  std::vector<const Declaration*> constants;
  for (const Declaration& one : all) {
    if (one.kind != Kind::function && one.kind != Kind::variable) {
      continue;
    }
    if (text.tokens[one.begin].origin != TextOrigin::author) {
      if (all[one.parent].kind == Kind::scope && is_constant(text, one)) {
        constants.push_back(&one);
      }
    } else if (one.body != 0 && functions.is_opaque_to_host(one)) {
      const std::size_t first = own_marks(text, one).kernel ? one.body : one.begin;
      std::fill_n(counts.begin() + static_cast<std::ptrdiff_t>(first), one.end - first, false);
    }
  }

  Sha256 hash;
  std::set<std::string_view> spelled;
  const auto add = [&](std::size_t token) {
    hash.update(text.tokens[token].text);
    hash.update(" ");
    spelled.insert(text.tokens[token].text);
  };
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i]) {
      add(i);
    }
  }
  const auto add_if_named = [&](const Declaration* one) {
    const bool is_named = !one->names.empty() && spelled.contains(one->names.front());
    for (std::size_t i = one->begin; is_named && i < one->end; ++i) {
      add(i);
    }
    return is_named;
  };
  while (std::erase_if(constants, add_if_named) > 0) {
  }
  return hash.finish().hex();
}

std::string kernel_roots(const Strings& symbols) {
  std::string uses;
  for (const std::string& symbol : symbols) {
    const std::string signature = replace_all(demangled(symbol), "(anonymous namespace)::", "");
    // Any other kernel is there unasked.
    if (const std::string_view name = function_name(signature); name.ends_with('>')) {
      uses += fmt::format("  *roots++ = (void*)&::{};\n", with_plain_addresses(std::string(name)));
    }
  }
  return fmt::format("# 1 \"{}\"\nvoid {}roots(void** roots) {{\n{}}}\n", roots_file, unit_prefix,
                     uses);
}

}  // namespace kbuild
