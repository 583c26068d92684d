#include "compile/header_index.hpp"

#include <zlib.h>

#include <algorithm>

#include "store/record.hpp"
#include "support/include_graph.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

std::uint32_t hash_of(std::string_view path) {
  return static_cast<std::uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(path.begin()), path.size()));
}

bool is_header(const Layer& layer, const std::string& path) {
  return !layer.recipe.includes.empty() || ("/" + path).contains("/include") ||
         contains(Strings{".h", ".hpp", ".cuh", ".inc", ".inl"},
                  fs::path(path).extension().native());
}

std::vector<std::uint32_t> scan_layer(const Layer& layer, const fs::path& root,
                                      const std::stop_token& stop) {
  std::set<std::uint32_t> hashes;
  for (const std::string& path : list_files(root)) {
    throw_if_stopped(stop);
    if (!is_header(layer, path) || !fs::is_regular_file(root / path)) {
      continue;
    }
    for (std::size_t slash = 0; slash != std::string::npos; slash = path.find('/', slash + 1)) {
      hashes.insert(hash_of(std::string_view(path).substr(slash == 0 ? 0 : slash + 1)));
    }
    const IncludeScan scan(read_file(root / path));
    for (const Strings* names : {&scan.included, &scan.probed, &scan.spelled}) {
      for (const std::string& name : *names) {
        hashes.insert(hash_of(name.contains("./") || name.contains("//")
                                  ? fs::path(name).lexically_normal().native()
                                  : name));
      }
    }
  }
  return {hashes.begin(), hashes.end()};
}

}  // namespace

HeaderIndex::Hashes HeaderIndex::load(const Layer& layer) const {
  const std::string note_name = "header-paths-" + std::string(speedups_digest().substr(0, 16));
  const std::array places{store_.layer_note(layer.digest, note_name),
                          spare_folder_ / note_name / layer.digest.hex()};
  for (const fs::path& place : places) {
    const std::string bytes = read_file_or_empty(place);
    if (const auto body = unsealed(bytes)) {
      Hashes hashes(body->size() / sizeof(std::uint32_t));
      body->copy(reinterpret_cast<char*>(hashes.data()), hashes.size() * sizeof(std::uint32_t));
      return hashes;
    }
  }
  store_.check_layer(layer.digest);
  const Hashes hashes = scan_layer(layer, store_.layer_root(layer.digest), stop_);
  const std::string bytes =
      sealed({reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(std::uint32_t)});
  try {
    write_file_atomically(places.front(), bytes);
    fs::permissions(places.front(), fs::perms(0444));
  } catch (const std::runtime_error&) {
    write_file_atomically(places.back(), bytes);
  }
  return hashes;
}

bool HeaderIndex::may_ask_for(const Toolchain& toolchain, std::string_view path) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(toolchain.layers, [&, hash = hash_of(path)](const LayerPtr& layer) {
    if (!layers_.contains(layer->digest)) {
      layers_.emplace(layer->digest, load(*layer));
    }
    return std::ranges::binary_search(layers_.at(layer->digest), hash);
  });
}

}  // namespace kbuild
