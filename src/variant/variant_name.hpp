#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/version.hpp"

namespace kbuild {

// What the kernels client reads from the name of a variant's folder, in its short or long form.
struct VariantName {
  // In the client's order of preference. It does not load a plain library.
  enum class Kind : std::uint8_t {
    stable_abi,
    torch,
    tvm_ffi,
    sdk,
    python_only,
    python_sdk,
    library
  };

  Kind kind = Kind::python_only;
  std::string framework;           // "torch", "tvm-ffi", "mlx", "sdk" or "library".
  std::optional<Version> version;  // Of the framework, or of its stable ABI.
  std::string cxx_abi;             // "cxx11", "cxx98" or empty.
  std::string backend;             // "cuda". Empty if it is for any.
  std::optional<Version> toolkit;
  Version python{3, 9};
  bool is_extension = false;   // It is for that Python alone, and for a wheel.
  bool free_threaded = false;  // Its ABI is abi3t.
  std::string platform;        // "x86_64-linux". Empty if nothing in it is compiled.

  static std::optional<VariantName> parse(const std::string& name);
};

// Whether the client would load `old` on a system that `fresh` is for. A variant for a later
// toolkit does not count where its name is otherwise the same, save under the stable ABI.
bool hides(const std::string& old, const std::string& fresh);

}  // namespace kbuild
