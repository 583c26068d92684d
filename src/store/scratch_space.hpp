#pragma once

#include <mutex>
#include <optional>

#include "support/files.hpp"

namespace kbuild {

// This process's own folder in `<root>/tmp`, made on first use. Each process locks its folder, so
// one that is not locked was left by a killed process, and the next one removes it.
class ScratchSpace {
 public:
  explicit ScratchSpace(fs::path root) : root_(std::move(root)) {}

  const fs::path& path();

 private:
  void claim();

  fs::path root_;
  std::mutex mutex_;
  std::optional<FileLock> lock_;
  std::optional<TempDir> folder_;
};

}  // namespace kbuild
