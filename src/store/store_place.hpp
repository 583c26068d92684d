#pragma once

#include "support/process.hpp"
#include "support/reporter.hpp"

namespace kbuild {

// Where KBUILD_HOME is not set and the user's cache folder cannot hold a store, sets it to a
// private folder among the temporary ones.
Environment with_usable_store(Environment environment, Reporter& reporter);

// Throws if `folder`, which is in the store, is where no compiler can run.
void require_exec_store(const fs::path& folder);

struct ScratchPlace {
  fs::path folder;  // Holds a folder for each process, which keeps the file "lock" in it locked.
  fs::path lock;    // Held while such a folder is made, or those of dead processes are removed.
};

// The Python package keeps its modules here too, by the same rules.
inline ScratchPlace scratch_place(const fs::path& root) {
  return {.folder = root / "tmp", .lock = root / "locks/tmp"};
}

}  // namespace kbuild
