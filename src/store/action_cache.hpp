#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "store/scratch_space.hpp"
#include "support/blob.hpp"
#include "support/text.hpp"

namespace kbuild {

// The digest of an action's input, by its path in the sandbox. Nothing if there is no such input.
using InputDigests = std::function<std::optional<Digest>(const std::string& path)>;

struct CacheEntry {
  FileSet outputs;
  Strings read;
};

// Results of actions, found in two steps. The action's key, which covers the names of its inputs
// but not their contents, finds the lists of files that earlier runs read. A list, with those
// files' present contents, finds a result.
//
// Every entry is a file of its own that appears by rename, so processes need no lock. The blobs
// handed out are this process's own hard links, so any entry can be deleted at any time.
class ActionCache {
 public:
  explicit ActionCache(const fs::path& folder) : root_(folder / "v1"), held_(root_) {}

  const fs::path& root() const { return root_; }

  // Checks each output against its hash. A damaged entry is a counted miss.
  std::optional<CacheEntry> find(const Digest& action, const InputDigests& inputs);

  // The outputs must have come from keep().
  void add(const Digest& action, const InputDigests& inputs, const CacheEntry& entry) const;

  // Copies or moves `file` into the cache.
  Blob keep(const fs::path& file);

  std::size_t damaged() const { return damaged_; }

 private:
  fs::path path_of(std::string_view kind, const Digest& digest) const;
  std::optional<FileSet> load_result(const fs::path& path);
  std::optional<Blob> hold(const Digest& digest);

  fs::path root_;
  ScratchSpace held_;
  std::atomic<std::size_t> damaged_ = 0;
};

}  // namespace kbuild
