#pragma once

#include "release/release_tree.hpp"

namespace kbuild {

// The catalog's default rows for the tree's backends, for when its project is not at hand.
Strings default_variants_like(const ReleaseTree& tree);

}  // namespace kbuild
