#pragma once

#include <list>
#include <map>
#include <mutex>
#include <set>

#include "exec/action.hpp"

namespace kbuild {

// Puts input folders on disk. Each copy serves one action at a time, so that reads can be told
// apart. A large one is then kept, and changed into a later action's by the files that differ.
class Stager {
 public:
  struct Copy {
    TempDir root;
    InputFolderPtr content;
    std::set<std::string> folders;  // All that are in it.
  };

  class Lease {
   public:
    Lease(Stager& stager, const InputFolderPtr& folder);
    Lease(Lease&&) = delete;
    ~Lease();

    const Copy& copy() const { return held_.front(); }

   private:
    Stager& stager_;
    std::list<Copy> held_;
  };

  explicit Stager(Store& store) : store_(store) {}

 private:
  std::list<Copy> take_nearest(const InputFolder& folder);
  void change(Copy& copy, const InputFolderPtr& folder);
  fs::path pooled(const std::string& path, const Blob& blob);

  Store& store_;
  std::mutex mutex_;
  std::once_flag has_pool_;
  std::optional<TempDir> pool_;  // Each input once; copies are hard links.
  std::list<Copy> idle_;
};

}  // namespace kbuild
