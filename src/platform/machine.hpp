#pragma once

#include <elf.h>

#include <array>
#include <string>
#include <string_view>

namespace kbuild {

// A CPU with Linux, under the name that each tool has for it.
struct Machine {
  std::string_view name;         // In variants' names.
  std::string_view conda;        // conda-forge's folder.
  std::string_view triple;       // Starts the names of GCC's programs.
  std::string_view cuda_target;  // In the CUDA toolkit.
  std::string_view loader;
  unsigned elf_machine = 0;
  unsigned static_tls_relocation = 0;
  bool stack_is_executable = false;  // For a library that does not say.
};

inline constexpr std::array machines{Machine{.name = "x86_64-linux",
                                             .conda = "linux-64",
                                             .triple = "x86_64-conda-linux-gnu",
                                             .cuda_target = "targets/x86_64-linux",
                                             .loader = "ld-linux-x86-64.so.2",
                                             .elf_machine = EM_X86_64,
                                             .static_tls_relocation = R_X86_64_TPOFF64,
                                             .stack_is_executable = true},
                                     Machine{.name = "aarch64-linux",
                                             .conda = "linux-aarch64",
                                             .triple = "aarch64-conda-linux-gnu",
                                             .cuda_target = "targets/sbsa-linux",
                                             .loader = "ld-linux-aarch64.so.1",
                                             .elf_machine = EM_AARCH64,
                                             .static_tls_relocation = R_AARCH64_TLS_TPREL}};

// The one that the catalog has toolchains for: kbuild runs on it, and compiles for it. Variants of
// the others can be audited.
inline constexpr const Machine& build_machine = machines.front();

}  // namespace kbuild
