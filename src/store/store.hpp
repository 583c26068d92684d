#pragma once

#include <cstdint>
#include <functional>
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

  // From KBUILD_HOME and KBUILD_CACHE_DIR.
  static StorePaths from(const Environment& environment);
};

// Toolchain layers by digest, and scratch space on the same file system. A layer appears by
// rename, whole, and never changes. Nothing is written until something is stored.
class Store {
 public:
  explicit Store(const fs::path& home) : root_(home / "v1"), scratch_(root_) {}

  const fs::path& root() const { return root_; }

  bool has_layer(const Digest& digest) const;
  fs::path layer_root(const Digest& digest) const;
  std::optional<std::uint64_t> layer_size(const Digest& digest) const;

  // Held while making a layer, so that builds which share the store fetch it once.
  FileLock lock_layer(const Digest& digest, const std::function<void()>& while_waiting) const;

  // Takes over `tree`, which must be in scratch space.
  void commit_layer(const Digest& digest, const std::string& name, const fs::path& tree);

  TempDir scratch() { return TempDir(scratch_.path()); }

 private:
  fs::path layer_folder(const Digest& digest) const { return root_ / "layers" / digest.hex(); }

  fs::path root_;
  ScratchSpace scratch_;
};

}  // namespace kbuild
