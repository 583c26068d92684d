#include "variant/earlier_catalog.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kbuild {
namespace {

// Undoes the changes of one revision.
class StepBack {
 public:
  StepBack(const Node& earlier, const Strings& pinned)
      : earlier_(earlier),
        pinned_(pinned),
        computes_(read_text_table(earlier.table_at("computes"))),
        layers_(read_text_table(earlier.table_at("layers"))) {
    earlier.allow_only(
        {"revision", "lacks-rows", "not-default", "default", "computes", "lacks-layers", "layers"});
  }

  void apply(Catalog& catalog) const {
    const auto newest = catalog.computes;
    for (auto& [key, compute] : catalog.computes) {
      if (computes_.contains(key) && contains(pinned_, newest.at(computes_.at(key)).sdk_layer)) {
        compute = newest.at(computes_.at(key));
      }
      restore(compute);
    }
    for (Release& release : catalog.releases) {
      restore(release);
    }
    for (Target& target : catalog.targets) {
      restore(target.release);
      const Compute& compute = catalog.computes.at(target.compute.key);
      if (compute.key != target.compute.key) {
        target.exercised = Exercised::never;
      }
      target.compute = compute;
      target.past_lock |= listed("lacks-rows", target.name());
      target.not_default = listed("not-default", target.name()) ||
                           (target.not_default && !listed("default", target.name()));
    }
  }

 private:
  bool listed(std::string_view key, const std::string& name) const {
    return std::ranges::any_of(earlier_.items_at(key),
                               [&](const Node& glob) { return glob_matches(glob.text(), name); });
  }

  // A toolkit that the lock does not pin has nothing to keep.
  void restore(Compute& compute) const {
    if (!contains(pinned_, compute.sdk_layer)) {
      return;
    }
    std::erase_if(compute.layers, [&](const auto& layer) { return listed("lacks-layers", layer); });
    for (auto& [kind, layer] : compute.on_demand) {
      if (listed("lacks-layers", layer)) {
        layer.clear();
      }
    }
  }

  void restore(Release& release) const {
    for (auto& [key, layer] : release.layers) {
      layer = layers_.contains(layer) ? layers_.at(layer) : layer;
    }
    // An imported SDK has the usual key, and its project may pin the wheel that went with that.
    for (const auto& [key, old_key] : computes_) {
      if (release.layers.contains(old_key) && contains(pinned_, release.layers.at(old_key))) {
        release.layers[key] = release.layers.at(old_key);
        release.wheels.push_back(key);
      }
    }
  }

  const Node& earlier_;
  const Strings& pinned_;
  std::map<std::string, std::string> computes_;
  std::map<std::string, std::string> layers_;
};

}  // namespace

Catalog catalog_as_of(const Node& matrix, std::uint64_t revision, const Strings& pinned) {
  Catalog catalog = read_catalog(matrix);
  for (const Node& earlier : matrix.items_at("earlier")) {
    if (const std::uint64_t number = earlier.require("revision").number(); number >= revision) {
      StepBack(earlier, pinned).apply(catalog);
      catalog.revision = number;
    }
  }
  if (catalog.revision != revision) {
    throw Error(
        fmt::format("kbuild.lock is for revision {} of the catalog, which this kbuild lacks",
                    revision),
        {.hint = "upgrade kbuild"});
  }
  return catalog;
}

}  // namespace kbuild
