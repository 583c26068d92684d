#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "exec/action.hpp"

namespace kbuild {

// Puts input folders on disk. Each copy serves one action at a time, so that reads can be told
// apart, and a large one is used again.
class Stager {
 public:
  struct Copy {
    TempDir root;
    std::set<std::string> folders;  // Those that hold a file.
  };

  class Lease {
   public:
    Lease(Stager& stager, InputFolderPtr folder);
    Lease(Lease&&) = delete;
    ~Lease();

    const Copy& copy() const { return *copy_; }

   private:
    Stager& stager_;
    InputFolderPtr folder_;
    std::unique_ptr<Copy> copy_;
  };

  explicit Stager(Store& store) : store_(store) {}

 private:
  std::unique_ptr<Copy> stage(const InputFolder& folder);
  fs::path pooled(const std::string& path, const Blob& blob);

  Store& store_;
  std::mutex mutex_;
  std::optional<TempDir> pool_;  // Each input once; copies are hard links.
  std::multimap<InputFolderPtr, std::unique_ptr<Copy>> idle_;
};

}  // namespace kbuild
