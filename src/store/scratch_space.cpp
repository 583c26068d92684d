#include "store/scratch_space.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "store/store_place.hpp"

namespace kbuild {

const fs::path& ScratchSpace::path() {
  const std::scoped_lock lock(mutex_);
  if (!lock_) {
    claim();
  }
  return folder_->path();
}

void ScratchSpace::claim() {
  const auto [parent, claim_lock] = scratch_place(root_);
  const FileLock claiming = FileLock::acquire(claim_lock);
  fs::create_directories(parent);
  for (const auto& entry : fs::directory_iterator(parent)) {
    const fs::path lock = entry.path() / "lock";
    // A failure here means that its owner is removing it, or that it is another user's.
    const Descriptor file(open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (file.number() >= 0 && flock(file.number(), LOCK_EX | LOCK_NB) == 0) {
      remove_tree(entry.path());
    }
  }
  lock_ = FileLock::acquire(folder_.emplace(parent).path() / "lock");
}

}  // namespace kbuild
