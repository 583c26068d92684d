#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "spec/document.hpp"
#include "support/digest.hpp"
#include "toolchain/package.hpp"

namespace kbuild {

// Where every layer is mounted, whatever the store's path.
inline constexpr std::string_view toolchain_root = "/opt/kbuild";

// How packages become a layer. Recipes come from the catalog and never from a lock.
struct Recipe {
  std::string mount;  // Below toolchain_root.
  std::string strip;  // A glob for the folder in each archive that becomes the layer's root.
  Strings keep;       // Globs. Empty: everything.
  Strings drop;
  std::map<std::string, std::string> links;
  Strings includes;            // A header library's folders for the include path.
  std::string library_path;    // A folder in which other layers' programs find libraries.
  Strings scripts;             // Python that finishes the layer, in the sandbox.
  Strings uses;                // The layers that the scripts see.
  bool follows_links = false;  // Whether it also keeps what the kept links lead to.

  std::string mount_point() const { return std::string(toolchain_root) + "/" + mount; }

  // Where an archive's member goes in the layer, if anywhere.
  std::optional<std::string> place(const std::string& member) const;
  bool wants(const std::string& path) const;
};

struct Layer;
using LayerPtr = std::shared_ptr<const Layer>;

struct Layer {
  std::string name;
  Recipe recipe;
  Packages packages;
  std::vector<LayerPtr> uses;
  Digest digest;                 // Covers all that decides the layer's files.
  bool per_table = false;        // Its headers are only for the tables that ask for it.
  bool is_from_project = false;  // A spec or a lock chose packages that the catalog does not pin.
};

LayerPtr make_layer(std::string name, Recipe recipe, Packages packages, std::vector<LayerPtr> uses);

// The recipe of each layer in the catalog, by layer name.
using Recipes = std::map<std::string, Recipe>;
Recipes builtin_recipes();
Recipe builtin_recipe(const std::string& recipe_name);
Pins builtin_pins();

}  // namespace kbuild
