#include "audit/abi.hpp"

#include <fmt/format.h>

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
  const Node policies = parse_resource("catalog/abi/manylinux.toml");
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

// By the mangled name, since a return type or "vtable for" can precede the namespace otherwise.
bool is_in_torch_namespace(const std::string& name) {
  return match(name, "_Z(T[VIS])?NK?(3c10|2at|5torch|6caffe2).*").has_value();
}

}  // namespace

bool is_python_symbol(std::string_view name) {
  return name.starts_with("Py") || name.starts_with("_Py");
}

bool is_torch_symbol(const std::string& name) {
  return is_in_torch_namespace(name) || name.starts_with("aoti_torch_") ||
         name.starts_with("torch_");
}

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
  if (!is_python_symbol(symbol.name)) {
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
  const bool is_cxx_api =
      is_in_torch_namespace(symbol.name) && !match(symbol.name, "_Z(T[VIS])?NK?5torch6stable.*");
  const auto added = torch_symbols_.find(symbol.name);
  if (!is_cxx_api && (added == torch_symbols_.end() || added->second <= *torch_)) {
    return std::nullopt;
  }
  return fmt::format("is not in the stable ABI of Torch {}", torch_->text());
}

Findings AbiPolicy::violations(const ElfFile& library) const {
  Findings found;
  for (const ImportedSymbol& symbol : library.imported_symbols()) {
    for (const auto& [check, problem] : {std::pair("manylinux", check_manylinux(symbol)),
                                         std::pair("python-abi", check_python(symbol)),
                                         std::pair("torch-stable-abi", check_torch(symbol))}) {
      if (problem) {
        found.push_back(
            {.check = check, .message = fmt::format("{} {}", demangled(symbol.name), *problem)});
      }
    }
  }
  return found;
}

}  // namespace kbuild
