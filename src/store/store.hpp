#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "store/scratch_space.hpp"
#include "support/digest.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace kbuild {

struct StorePaths {
  fs::path home;
  fs::path cache;

  // What is compiled without a sandbox stays apart from all else.
  fs::path unsandboxed_cache() const { return cache / "unsandboxed"; }

  // From KBUILD_HOME and KBUILD_CACHE_DIR.
  static StorePaths from(const Environment& environment);
};

// If two checks of a layer give equal states, nothing in it changed between them.
struct LayerState {
  Digest stamp;
  std::uint64_t additions = 0;  // Counts those that were removed again too.

  bool operator==(const LayerState&) const = default;
};

class LayerGuard;
class LayerSeal;

// Toolchain layers by digest, and scratch space on the same file system. A layer appears by
// rename, whole and read-only. Nothing is written until something is stored.
class Store {
 public:
  explicit Store(const StorePaths& paths);
  explicit Store(const fs::path& home) : Store(StorePaths{.home = home, .cache = home / "cache"}) {}
  Store(Store&&) = delete;
  ~Store();

  const fs::path& root() const { return root_; }

  bool has_layer(const Digest& digest) const;
  fs::path layer_root(const Digest& digest) const;
  std::optional<std::uint64_t> layer_size(const Digest& digest) const;

  // Beside the layer, for what is worked out from its files and may be deleted.
  fs::path layer_note(const Digest& digest, std::string_view name) const {
    return layer_folder(digest) / name;
  }

  // Whether the layer is there. If so, it counts as used now, and stays until this process ends.
  bool use_layer(const Digest& digest);
  bool use_folder(const fs::path& folder);

  // Each throws if the layer was edited. The second looks only at what the audit reads, and so is
  // quick enough for a build that compiles nothing.
  LayerState check_layer(const Digest& digest) const;
  void check_libraries(const Digest& digest) const;

  // Like use_layer, but an edited layer counts as absent.
  bool use_intact_layer(const Digest& digest);

  // The layer that a path from layer_root leads into.
  std::optional<Digest> layer_holding(const fs::path& path) const;

  // Earlier releases did not check what they made a layer from, nor keep what links lead to.
  bool is_from_earlier_release(const Digest& digest) const;

  // Held while making a layer, so that builds which share the store fetch it once.
  FileLock lock_layer(const Digest& digest, const std::function<void()>& while_waiting) const;

  // Takes over `tree`, which must be in scratch space.
  void commit_layer(const Digest& digest, const std::string& name, const fs::path& tree,
                    bool is_unsandboxed = false);
  bool is_unsandboxed_layer(const Digest& digest) const;

  TempDir scratch() { return TempDir(scratch_.path()); }

 private:
  fs::path layer_folder(const Digest& digest) const { return root_ / "layers" / digest.hex(); }
  LayerSeal seal_of(const Digest& digest) const;

  fs::path root_;
  fs::path spare_seals_;
  ScratchSpace scratch_;
  std::unique_ptr<LayerGuard> guard_;
  std::once_flag closed_layers_;
  std::mutex mutex_;
  std::map<fs::path, FileLock> in_use_;
};

// Python writes these into a layer when it runs outside the sandbox. No hash covers them.
bool is_bytecode(const std::string& path);

// Adds each path below `tree`, with its kind and content.
void hash_tree(KeyHasher& key, const fs::path& tree);

// Whether a layer's folder holds what it held when it was stored.
bool is_intact_layer(const fs::path& folder);

}  // namespace kbuild
