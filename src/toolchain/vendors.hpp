#pragma once

#include <map>
#include <set>

#include "spec/document.hpp"
#include "spec/framework.hpp"

namespace kbuild {

// The folder of each toolchain layer of a variant, by its mount: "torch", "cuda", "gcc".
using LayerFolders = std::map<std::string, fs::path>;

// A row of catalog/abi/vendors.toml, by which templates/cmake/link.py links.
struct VendorLibrary {
  std::string file;  // "libcublas.so"
  std::string symbols;
  Strings headers;
  std::string loaded_by;  // The library of Torch's that brings it, if one does.

  bool is_named(const std::string& soname) const {
    return soname == file || soname.starts_with(file + ".");
  }
  // Those of `names` that it may define: all of its pattern, unless its headers are at hand.
  Strings declared(const Strings& names, const LayerFolders& layers) const;
};

std::vector<VendorLibrary> vendor_libraries(Backend backend);

}  // namespace kbuild
