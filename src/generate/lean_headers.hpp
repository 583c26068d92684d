#pragma once

#include <optional>
#include <set>
#include <string>

#include "spec/platform.hpp"
#include "support/blob.hpp"

namespace kbuild {

// Stand-ins for Torch's umbrella headers, for the device passes of one source.
struct LeanHeaders {
  FileSet files;
  std::set<std::string> words;  // All that the source and its own headers spell.

  // A macro that the sources spell and that only one of two `-dM` listings defines. With it, the
  // sources themselves could preprocess differently.
  std::optional<std::string> differing_macro(std::string_view lean, std::string_view real) const;
};

// `seen` is the source and all that it may include of the project. Nothing if it uses no Torch
// header, or if its host and device passes could disagree unnoticed.
std::optional<LeanHeaders> lean_headers_for(const FileSet& seen, Backend backend);

}  // namespace kbuild
