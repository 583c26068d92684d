#pragma once

#include <string>
#include <vector>

#include "support/blob.hpp"
#include "support/text.hpp"

namespace kbuild {

struct FileDifference {
  std::string file;
  std::string kind;  // "changed", "missing" from the first variant, or "extra" in it.
  Strings sections;  // For a library.
  Strings archs;
};

struct VariantDifference {
  std::vector<FileDifference> files;
  Strings inputs;  // By the variants' provenance.
};

// A signature does not count, since it is added after the build.
VariantDifference compare_variants(FileSet original, FileSet rebuilt);

}  // namespace kbuild
