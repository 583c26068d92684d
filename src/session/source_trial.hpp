#pragma once

#include <chrono>
#include <vector>

#include "toolchain/host.hpp"
#include "toolchain/layer.hpp"

namespace kbuild {

// Starts the real download of each layer's smallest package from each of its sources, and keeps
// nothing but pip's layer, if a wheel needs it. Throws, naming each source that does not deliver
// within `limit`.
void try_sources(const Host& host, const std::vector<LayerPtr>& layers, std::chrono::seconds limit);

}  // namespace kbuild
