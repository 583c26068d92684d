#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "store/action_result.hpp"
#include "store/scratch_space.hpp"

namespace kbuild {

// The digest of an action's input, by its path in the sandbox. Nothing if there is no such input.
using InputDigests = std::function<std::optional<Digest>(const std::string& path)>;

// Nothing if an input is absent.
std::optional<Digest> result_key(const Digest& action, const Strings& read,
                                 const InputDigests& inputs);

bool is_list_of_texts(const Json& value);

// Results of actions, found in two steps. The action's key, which covers the names of its inputs
// but not their contents, finds the lists of files that earlier runs read. A list, with those
// files' present contents, finds a result.
//
// Every entry is a file of its own that appears by rename. The blobs handed out are this
// process's own hard links, so any entry can be deleted at any time. Writers share a lock on the
// folder, which a collection takes for itself.
class ActionCache {
 public:
  // What a result's own two records take on disk.
  static constexpr std::uint64_t record_bytes = 8192;

  explicit ActionCache(const fs::path& folder) : root_(folder / "v1"), held_(root_) {}

  const fs::path& root() const { return root_; }

  // Checks each output against its hash. A damaged entry is a counted miss.
  std::optional<ActionResult> find(const Digest& action, const InputDigests& inputs);

  // The outputs must have come from keep().
  void add(const Digest& action, const InputDigests& inputs, const ActionResult& entry);

  // Copies or moves `file` into the cache.
  Blob keep(const fs::path& file);
  Blob keep_bytes(std::string_view bytes);

  std::size_t damaged() const { return damaged_; }
  std::uint64_t bytes_added() const { return bytes_added_; }

 private:
  fs::path path_of(std::string_view kind, const Digest& digest) const;
  std::optional<ActionResult> load_result(const fs::path& path);
  std::optional<Blob> hold(const Digest& digest);

  fs::path root_;
  ScratchSpace held_;
  std::atomic<std::size_t> damaged_ = 0;
  std::atomic<std::uint64_t> bytes_added_ = 0;
};

}  // namespace kbuild
