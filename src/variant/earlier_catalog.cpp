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
    earlier.allow_only({"revision", "lacks-rows", "not-default", "default", "computes",
                        "lacks-layers", "layers", "lacks-default-archs"});
  }

  void apply(Catalog& catalog) const {
    const auto newest = catalog.computes;
    for (auto& [key, compute] : catalog.computes) {
      // A [[toolchain]] that gave this key meant the other toolkit, pinned yet or not.
      if (computes_.contains(key) &&
          (is_pinned(newest.at(computes_.at(key))) || !is_pinned(compute))) {
        compute = newest.at(computes_.at(key));
      }
      restore(compute);
    }
    for (Release& release : catalog.releases) {
      restore(release);
    }
    for (Target& target : catalog.targets) {
      const Compute& compute = catalog.computes.at(target.compute.key);
      const bool is_replaced = compute.key != target.compute.key;
      // A row has nothing to keep of a toolkit that was replaced before the lock pinned it.
      if (!computes_.contains(target.compute.key) || (is_replaced && is_pinned(compute))) {
        restore(target.release);
        target.compute = compute;
        target.exercised = is_replaced ? Exercised::never : target.exercised;
      }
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

  bool is_pinned(const Compute& compute) const { return contains(pinned_, compute.sdk_layer); }

  // Unless a newer kbuild has pinned one of its kind since, for a toolkit that the lock lacked.
  bool is_lacking(const std::string& layer) const {
    return std::ranges::any_of(earlier_.items_at("lacks-layers"), [&](const Node& glob) {
      const auto matches = [&](const std::string& name) { return glob_matches(glob.text(), name); };
      return matches(layer) && std::ranges::none_of(pinned_, matches);
    });
  }

  // A toolkit that the lock does not pin has no layers to keep. Its architectures count all the
  // same, since an imported SDK borrows them.
  void restore(Compute& compute) const {
    std::erase_if(compute.default_archs,
                  [&](const GpuArch& arch) { return listed("lacks-default-archs", arch.text()); });
    if (!is_pinned(compute)) {
      return;
    }
    std::erase_if(compute.layers, [&](const auto& layer) { return is_lacking(layer); });
    for (auto& [kind, layer] : compute.on_demand) {
      if (is_lacking(layer)) {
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
