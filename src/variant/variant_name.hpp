#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/version.hpp"

namespace kbuild {

// What the kernels client reads from the name of a variant's folder.
struct VariantName {
  // In the client's order of preference. It does not load a plain library.
  enum class Kind : std::uint8_t { stable_abi, torch, tvm_ffi, python_only, library };

  Kind kind = Kind::python_only;
  std::optional<Version> version;  // Of the framework, or of its stable ABI.
  std::string compute;             // "cu130" or "rocm7.16". If Python-only, the backend: "cuda".
  std::string platform;            // "x86_64-linux". Empty for a Python-only variant.

  static std::optional<VariantName> parse(const std::string& name);
};

// Whether the stable-ABI variant `old` would be loaded on some system that `fresh` is for.
bool hides(const std::string& old, const std::string& fresh);

}  // namespace kbuild
