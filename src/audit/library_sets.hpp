#pragma once

#include <map>
#include <vector>

#include "support/files.hpp"
#include "support/text.hpp"

namespace kbuild {

// The libraries of one variant, or of something that stands for one, such as a lone library.
struct LibrarySet {
  std::string name;
  std::string backend;  // Empty if its name does not say.
  fs::path records;     // The folder of its metadata and provenance, if it has any.
  Strings ops_ids;
  // By path in the variant, without the ops id and the Python's tag.
  std::map<std::string, fs::path> libraries;
};

// `path` is a project, a folder of variants, a package, a variant, a library, an archive or a
// wheel. Archives are unpacked into `scratch`. Throws if it holds none of those.
std::vector<LibrarySet> find_library_sets(const fs::path& path, const fs::path& scratch);

}  // namespace kbuild
