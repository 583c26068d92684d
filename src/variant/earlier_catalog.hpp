#pragma once

#include "variant/catalog.hpp"

namespace kbuild {

// The catalog for a project whose lock is from `revision` and pins these layers. The project gets
// the variants and architectures that it got then, and the same layers for each toolkit that it has
// pinned. Newer rows remain, but only to be asked for.
Catalog catalog_as_of(const Node& matrix, std::uint64_t revision, const Strings& pinned);

}  // namespace kbuild
