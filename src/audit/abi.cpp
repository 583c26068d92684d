#include "audit/abi.hpp"

#include <cxxabi.h>
#include <fmt/format.h>

#include <cstdlib>
#include <utility>

#include "spec/document.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

std::map<std::string, Version> read_releases(std::string_view path) {
  std::map<std::string, Version> releases;
  for (const std::string& line : split(resource(path), "\n")) {
    if (!line.starts_with('#')) {
      const Strings fields = split(line, " ");
      releases.emplace(fields.at(0), Version::parse(fields.at(1)).value());
    }
  }
  return releases;
}

std::map<std::string, Version> read_manylinux(const std::string& name) {
  constexpr const char* path = "catalog/abi/manylinux.toml";
  const Node policies = parse_toml({.path = path, .text = std::string(resource(path))});
  Strings names;
  for (const Node& policy : policies.entries()) {
    names.push_back(policy.key);
    if (policy.key == name || policy.text_at("alias") == name) {
      std::map<std::string, Version> limits;
      for (const Node& family : policy.entries()) {
        if (family.key != "alias") {
          limits.emplace(family.key, family.version());
        }
      }
      return limits;
    }
  }
  throw UsageError(fmt::format("unknown manylinux policy '{}'", name),
                   {.hint = suggest(name, names)});
}

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text && name.starts_with("_Z") ? text.get() : name;
}

}  // namespace

AbiPolicy::AbiPolicy(const std::string& manylinux, Version python,
                     std::optional<Version> torch_stable_abi)
    : manylinux_(manylinux),
      newest_allowed_(read_manylinux(manylinux)),
      python_(std::move(python)),
      python_symbols_(read_releases("catalog/abi/python.txt")),
      torch_(std::move(torch_stable_abi)),
      torch_symbols_(read_releases("catalog/abi/torch.txt")) {}

std::optional<std::string> AbiPolicy::check_manylinux(const ImportedSymbol& symbol) const {
  const std::size_t cut = symbol.version.find('_');
  const auto limit = newest_allowed_.find(symbol.version.substr(0, cut));
  if (limit == newest_allowed_.end()) {
    return std::nullopt;
  }
  const auto needed = Version::parse(symbol.version.substr(cut + 1));
  if (needed ? *needed <= limit->second : symbol.version != "GLIBC_PRIVATE") {
    return std::nullopt;
  }
  return fmt::format("needs {}, which {} lacks", symbol.version, manylinux_);
}

std::optional<std::string> AbiPolicy::check_python(const ImportedSymbol& symbol) const {
  if (!symbol.name.starts_with("Py") && !symbol.name.starts_with("_Py")) {
    return std::nullopt;
  }
  const auto added = python_symbols_.find(symbol.name);
  if (added != python_symbols_.end() && added->second <= python_) {
    return std::nullopt;
  }
  return fmt::format("is not in the stable ABI of Python {}", python_.text());
}

std::optional<std::string> AbiPolicy::check_torch(const ImportedSymbol& symbol) const {
  if (!torch_) {
    return std::nullopt;
  }
  // By the mangled name, since a return type or "vtable for" can precede the namespace otherwise.
  const bool is_cxx_api = match(symbol.name, "_Z(T[VIS])?NK?(3c10|2at|5torch|6caffe2).*") &&
                          !match(symbol.name, "_Z(T[VIS])?NK?5torch6stable.*");
  const auto added = torch_symbols_.find(symbol.name);
  if (!is_cxx_api && (added == torch_symbols_.end() || added->second <= *torch_)) {
    return std::nullopt;
  }
  return fmt::format("is not in the stable ABI of Torch {}", torch_->text());
}

Strings AbiPolicy::violations(const ElfFile& library) const {
  Strings found;
  for (const ImportedSymbol& symbol : library.imported_symbols()) {
    for (const auto& problem :
         {check_manylinux(symbol), check_python(symbol), check_torch(symbol)}) {
      if (problem) {
        found.push_back(fmt::format("{} {}", demangled(symbol.name), *problem));
      }
    }
  }
  return found;
}

}  // namespace kbuild
