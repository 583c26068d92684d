#pragma once

#include <map>
#include <optional>
#include <string>

#include "audit/finding.hpp"
#include "support/elf.hpp"
#include "support/text.hpp"
#include "support/version.hpp"

namespace kbuild {

// What every variant meets.
inline constexpr const char* manylinux_policy = "manylinux_2_28";
inline Version oldest_python() { return {3, 9}; }

bool is_python_symbol(std::string_view name);
bool is_torch_symbol(const std::string& name);

// The limits on what a library may import.
class AbiPolicy {
 public:
  // Throws UsageError for an unknown manylinux policy.
  AbiPolicy(const std::string& manylinux, Version python, std::optional<Version> torch_stable_abi);

  // One for each symbol past a limit.
  Findings violations(const ElfFile& library) const;

 private:
  using Releases = std::map<std::string, Version>;

  std::optional<std::string> check_manylinux(const ImportedSymbol& symbol) const;
  std::optional<std::string> check_python(const ImportedSymbol& symbol) const;
  std::optional<std::string> check_torch(const ImportedSymbol& symbol) const;

  std::string manylinux_;
  Releases newest_allowed_;  // By family, such as GLIBC.
  Version python_;
  Releases python_symbols_;
  std::optional<Version> torch_;
  Releases torch_symbols_;
};

}  // namespace kbuild
