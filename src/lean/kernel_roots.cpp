#include "lean/kernel_roots.hpp"

#include <fmt/format.h>

#include <unordered_map>
#include <unordered_set>

#include "lean/device_parts.hpp"
#include "lean/selection.hpp"
#include "support/digest.hpp"
#include "support/elf.hpp"

namespace kbuild {
namespace {

using Kind = Declaration::Kind;

// Where the part ends that can have a say in which kernels are instantiated. The device's own code
// cannot launch one, and that includes a function for both sides, in a device pass.
std::size_t end_of_choosing_part(const Preprocessed& text, const Declaration& one) {
  const Marks marks = own_marks(text, one);
  const bool only_runs =
      has_device_body(text, one) ||
      (one.kind == Kind::function && text.tokens[one.begin].origin != TextOrigin::author &&
       (marks.device || !one.is_template) &&
       !head_has(text, one, {"constexpr", "consteval", "auto"}));
  if (only_runs && one.body != 0) {
    return one.definition;
  }
  return has_members(one) ? one.body : one.end;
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
  std::vector<bool> counts(text.tokens.size());
  std::vector<bool> is_taken(all.size());
  std::unordered_set<std::string_view> spelled;
  std::unordered_map<std::string_view, std::vector<std::size_t>> waiting;
  std::vector<std::size_t> offers = all.front().members;
  while (!offers.empty()) {
    const std::size_t index = offers.back();
    offers.pop_back();
    const Declaration& one = all[index];
    const bool is_host_code =
        text.tokens[one.begin].origin == TextOrigin::author && !has_device_body(text, one);
    const bool is_unnamed =
        one.names.empty() && (one.kind == Kind::scope || all[one.parent].kind == Kind::type);
    if (!is_host_code && !is_unnamed &&
        std::ranges::none_of(one.names, [&](auto name) { return spelled.contains(name); })) {
      std::ranges::for_each(one.names, [&](auto name) { waiting[name].push_back(index); });
      continue;
    }
    if (is_taken[index]) {
      continue;
    }
    is_taken[index] = true;
    append(offers, one.members);
    const std::size_t end = one.kind == Kind::scope ? one.begin : end_of_choosing_part(text, one);
    for (std::size_t i = one.begin; i < end; ++i) {
      counts[i] = true;
      if (spelled.insert(text.at(i)).second) {
        append(offers, waiting[text.at(i)]);
      }
    }
  }
  Sha256 hash;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i]) {
      hash.update(text.at(i));
      hash.update(" ");
    }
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
  return fmt::format("# 1 \"<kernels>\"\nvoid {}roots(void** roots) {{\n{}}}\n", unit_prefix, uses);
}

}  // namespace kbuild
