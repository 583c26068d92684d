#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "toolchain/layer.hpp"

namespace kbuild {

// What a layer keeps of one package: what its recipe wants, and if that follows links, all that the
// links among those files lead to or through.
class KeptPaths {
 public:
  explicit KeptPaths(const Recipe& recipe) : recipe_(recipe) {}

  // Takes in links of the package, kept or not: each path with its target.
  void follow(std::map<std::string, std::string> links);

  // Where a member goes in the layer, if anywhere.
  std::optional<std::string> place(const std::string& member) const;

  // Whether something below `folder` may be kept.
  bool reaches_into(const fs::path& folder) const;

 private:
  void reach(const std::string& path);

  const Recipe& recipe_;
  std::map<std::string, std::string> links_;
  std::set<std::string> reached_;  // Each with all below it. The package's root is "".
};

}  // namespace kbuild
