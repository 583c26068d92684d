#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "support/blob.hpp"
#include "support/text.hpp"

namespace kbuild {

// What stands between the quotes or brackets of each #include, or "*" where a macro gives that.
Strings included_paths(std::string_view text);

// All that these files may include or ask __has_include about. Where a macro names a header, that
// is also anything between quotes or brackets in a #define. The flags' values count too.
std::set<std::string> possible_includes(const FileSet& files, const Strings& flags);

// Which files may include which. It errs towards too many, since it goes by file names and ignores
// conditionals.
class IncludeGraph {
 public:
  explicit IncludeGraph(const FileSet& files);

  // Those whose text passes `test`, and those that may include one of them.
  std::set<std::string> files_seeing(const std::function<bool(const std::string&)>& test) const;
  std::set<std::string> files_seeing(std::string_view text) const;

  // `sources`, the files that `flags` may name, and all that those may include.
  FileSet files_seen_from(const Strings& sources, const Strings& flags) const;

 private:
  const FileSet& files_;
  std::map<std::string, Strings> names_included_by_;
  std::map<std::string, Strings> paths_named_;
};

}  // namespace kbuild
