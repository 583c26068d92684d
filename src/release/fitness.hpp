#pragma once

#include "release/release_tree.hpp"

namespace kbuild {

// What the user insists on releasing.
struct Tolerance {
  bool dirty = false;
  bool failing = false;
  bool stale = false;
  bool api_change = false;
};

// Throws if a variant is dirty or fails its audit, or warns if that is tolerated.
void require_fit(const ReleaseTree& tree, const Tolerance& tolerance, Reporter& reporter);

// The catalog's default rows for the tree's backends, for when its project is not at hand.
Strings default_variants_like(const ReleaseTree& tree);

}  // namespace kbuild
