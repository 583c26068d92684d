#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "support/blob.hpp"
#include "support/text.hpp"

namespace kbuild {

// The files that one text may ask the preprocessor for, whatever its conditions.
struct IncludeScan {
  explicit IncludeScan(std::string_view text);

  Strings included;  // What stands between the quotes or brackets, or "*" where a macro gives that.
  Strings probed;    // Likewise, for __has_include.
  Strings spelled;   // All that looks like a path in any other directive, such as a #define.
  // It may reach a file or a folder that none of those paths ends in.
  bool hides_names = false;
  bool goes_up = false;                // A path starts with "..".
  std::set<std::string> probe_pieces;  // Of its directives.
};

// The words of `text` that are a part of __has_include or its like.
std::set<std::string> probe_pieces_in(std::string_view text);
// Whether `##` can make one of those from these words, with a start that any library may supply.
bool can_make_a_probe(std::set<std::string> pieces);

// Which files may include which. It errs towards too many, since it goes by file names and ignores
// conditionals.
class IncludeGraph {
 public:
  // Scans only those that `known` does not have alike.
  explicit IncludeGraph(FileSet files, const IncludeGraph* known = nullptr);

  // Those whose text passes `test`, and those that may include one of them.
  std::set<std::string> files_seeing(const std::function<bool(const std::string&)>& test) const;
  std::set<std::string> files_seeing(std::string_view text) const;

  // `sources`, the files that `flags` may name, and all that those may include.
  FileSet files_seen_from(const Strings& sources, const Strings& flags) const;

  // All that those may include or ask __has_include about. Where a macro names a header, that is
  // also any path in another directive. The flags' values count too.
  std::set<std::string> possible_includes(const Strings& sources, const Strings& flags) const;

  // Files go by their place in all().files.
  const FileSelection& all() const { return all_; }
  std::optional<std::size_t> index_of(const std::string& path) const;
  const IncludeScan& scan(std::size_t file) const { return *scans_[file]; }
  // Those whose name is the last part of `path`.
  const std::vector<std::size_t>& named_like(std::string_view path) const;

 private:
  std::set<std::size_t> reach(const Strings& sources, const Strings& flags) const;

  FileSelection all_;
  std::vector<std::shared_ptr<const IncludeScan>> scans_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> named_;
};

}  // namespace kbuild
