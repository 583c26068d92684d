#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "support/blob.hpp"
#include "support/text.hpp"

namespace kbuild {

// The digest of an action's input, by its path in the sandbox. Nothing if there is no such input.
using InputDigests = std::function<std::optional<Digest>(const std::string& path)>;

// Results of actions, found in two steps. The action's key, which covers the names of its inputs
// but not their contents, finds the lists of files that earlier runs read. A list, with those
// files' present contents, finds a result.
//
// Every entry is a file of its own that appears by rename, so processes need no lock.
class ActionCache {
 public:
  explicit ActionCache(const fs::path& folder) : root_(folder / "v1") {}

  // Checks each output against its hash. A damaged entry is a counted miss.
  std::optional<FileSet> find(const Digest& action, const InputDigests& inputs);

  void add(const Digest& action, const Strings& read, const InputDigests& inputs,
           const FileSet& outputs) const;

  // Copies or moves `file` into the cache.
  Blob keep(const fs::path& file) const;

  std::size_t damaged() const { return damaged_; }

 private:
  fs::path path_of(std::string_view kind, const Digest& digest) const;
  std::optional<FileSet> load_result(const fs::path& path) const;

  fs::path root_;
  std::atomic<std::size_t> damaged_ = 0;
};

}  // namespace kbuild
