#pragma once

#include "spec/document.hpp"

namespace kbuild {

// Throws if a URL in the spec or kbuild.toml holds a secret, since builds record these values. Only
// a dependency's URL may hold one: it is recorded without.
void reject_secrets(const Node& node);

}  // namespace kbuild
