#pragma once

#include <map>
#include <string>

#include "release/release_tree.hpp"
#include "store/action_cache.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

// Each variant's Python files, by the variant's name.
using PythonTrees = std::map<std::string, FileSet>;

// Whether this file of a variant can bear on its public API.
bool shapes_api(const std::string& path);

FileSet api_files(const FileSet& variant, const Json& metadata);
PythonTrees python_trees_of(const ReleaseTree& tree);

struct ApiChanges {
  Strings incompatible;
  Strings added;
  Strings left_behind;  // Earlier variants that stay, and lack what was added.

  bool need_new_version() const { return !incompatible.empty() || !left_behind.empty(); }
  Json to_json() const;
};

// Compares the names in __all__ and their signatures. Python's own parser reads both sides in the
// sandbox, and runs none of them. Equal files need neither Python nor a sandbox.
ApiChanges compare_apis(const Host& host, const PythonTrees& earlier, const PythonTrees& fresh);

// Refuses changes that need a new version, or only warns where no stable API is promised.
void guard_version(const ApiChanges& changes, std::uint64_t version, bool is_promised, Gate& gate,
                   Reporter& reporter);

}  // namespace kbuild
