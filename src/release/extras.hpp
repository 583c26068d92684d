#pragma once

#include "release/release_tree.hpp"

namespace kbuild {

// Takes out the card and the benchmarks that merely lie beside the variants, and names them.
void keep_intended_extras(ReleaseTree& tree, Reporter& reporter);

}  // namespace kbuild
