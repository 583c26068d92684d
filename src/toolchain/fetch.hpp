#pragma once

#include <vector>

#include "toolchain/host.hpp"
#include "toolchain/layer.hpp"

namespace kbuild {

// Makes sure that the store has these layers. A layer that fails leaves nothing behind.
void fetch_layers(const Host& host, const std::vector<LayerPtr>& layers, bool offline);

// Those that the store lacks, each after all that making it needs.
std::vector<LayerPtr> missing_layers(const Host& host, const std::vector<LayerPtr>& layers);

// For --offline. Throws unless each of these is only derived from other layers.
void require_no_download(const std::vector<LayerPtr>& missing);

// pip runs outside the sandbox, so it comes from the catalog's pins and never from a project's.
LayerPtr pip_layer();

// Gets one package as a fetch of its layer would. For a wheel, the store must have pip's layer.
void download_and_discard(const Host& host, const Layer& layer, const Package& package,
                          std::function<void(std::uint64_t)> on_progress);

// Has the recipe's script finish `tree`, in the sandbox.
void run_recipe_scripts(const Host& host, const Layer& layer, const fs::path& tree);

// Puts each package of these layers into `folder`, laid out as a mirror. Gives how many it lacked.
std::size_t fill_mirror(const Host& host, const std::vector<LayerPtr>& layers,
                        const fs::path& folder);

// kbuild and the sandbox's mounts would follow such a link to the host's files.
void remove_escaping_links(const fs::path& tree);

// Of the pins that have a size.
std::uint64_t download_size(const Layer& layer);

}  // namespace kbuild
