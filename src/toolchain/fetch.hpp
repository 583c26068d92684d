#pragma once

#include <vector>

#include "toolchain/host.hpp"
#include "toolchain/layer.hpp"

namespace kbuild {

// Makes sure that the store has these layers. A layer that fails leaves nothing behind.
void fetch_layers(const Host& host, const std::vector<LayerPtr>& layers, bool offline);

// Has the recipe's script finish `tree`, in the sandbox.
void run_recipe_scripts(const Host& host, const Layer& layer, const fs::path& tree);

std::uint64_t download_size(const Layer& layer);

}  // namespace kbuild
