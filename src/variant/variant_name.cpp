#include "variant/variant_name.hpp"

#include <array>

#include "support/text.hpp"

namespace kbuild {
namespace {

using Kind = VariantName::Kind;

// One CUDA variant serves every later minor release. Other backends must match exactly.
std::string family_of(const std::string& compute) {
  const auto parts = match(compute, R"((cu[0-9]+)([0-9]|\.[0-9]+))");
  return parts ? parts->front() : compute;
}

std::string backend_of(const std::string& compute) {
  const std::string letters = compute.substr(0, compute.find_first_of("0123456789"));
  return letters == "cu" ? "cuda" : letters;
}

}  // namespace

std::optional<VariantName> VariantName::parse(const std::string& name) {
  std::string untagged = replace_all(replace_all(name, "-cxx11-", "-"), "-cxx98-", "-");
  if (const auto parts =
          match(untagged,
                R"(([-a-z]+)-([0-9])\.([0-9]+)-([a-z]+)-([0-9.]+)-cpython-[0-9.]+-abi3(-.*))")) {
    const std::string backend = (*parts)[3] == "cuda" ? "cu" : (*parts)[3];
    untagged = (*parts)[0] + (*parts)[1] + (*parts)[2] + "-" + backend + (*parts)[4] + (*parts)[5];
  }
  for (const auto& [kind, prefix] :
       std::array{std::pair(Kind::stable_abi, "torch-stable-abi"), std::pair(Kind::torch, "torch"),
                  std::pair(Kind::tvm_ffi, "tvm-ffi")}) {
    const std::string pattern = std::string(prefix) + "([0-9])([0-9]+)-([^-]+)-([^-]+-[^-]+)";
    if (const auto parts = match(untagged, pattern.c_str())) {
      const auto version = Version::parse((*parts)[0] + "." + (*parts)[1]);
      return version ? std::optional(VariantName{.kind = kind,
                                                 .version = version,
                                                 .compute = (*parts)[2],
                                                 .platform = (*parts)[3]})
                     : std::nullopt;
    }
  }
  if (const auto parts = match(name, "library-([^-]+)-([^-]+-[^-]+)")) {
    return VariantName{.kind = Kind::library, .compute = (*parts)[0], .platform = (*parts)[1]};
  }
  if (const auto parts = match(name, "torch-([a-z]+)")) {
    return VariantName{.compute = parts->front()};
  }
  return std::nullopt;
}

bool hides(const std::string& old, const std::string& fresh) {
  const auto first = VariantName::parse(old);
  const auto second = VariantName::parse(fresh);
  if (!first || !second || first->kind != Kind::stable_abi || second->kind == Kind::library) {
    return false;
  }
  if (second->kind == Kind::python_only) {
    return backend_of(first->compute) == second->compute;
  }
  if (first->platform != second->platform ||
      family_of(first->compute) != family_of(second->compute)) {
    return false;
  }
  if (second->kind == Kind::stable_abi) {
    return std::tie(first->version, first->compute) > std::tie(second->version, second->compute);
  }
  return second->kind == Kind::tvm_ffi || first->version <= second->version;
}

}  // namespace kbuild
