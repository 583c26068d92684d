#include "toolchain/vendors.hpp"

#include <algorithm>

#include "platform/device.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

std::string text_of_headers(const Strings& globs, const LayerFolders& layers) {
  std::string text;
  for (const auto& [mount, root] : layers) {
    for (const std::string folder : {"include/", "targets/*/include/"}) {
      for (const std::string& glob : globs) {
        for (const fs::path& path : expand_glob(root, folder + glob)) {
          text += read_file(path) + '\n';
        }
      }
    }
  }
  return text;
}

}  // namespace

Strings VendorLibrary::declared(const Strings& names, const LayerFolders& layers) const {
  Strings found = names;
  std::erase_if(found, [&](const std::string& name) { return !match(name, symbols.c_str()); });
  const std::string text = found.empty() ? "" : text_of_headers(headers, layers);
  std::set<std::string_view> words;
  for (const Token& token : cxx_tokens(text)) {
    words.insert(token.text);
  }
  std::erase_if(found, [&](const std::string& name) {
    // The driver's macros add these endings for per-thread streams.
    const auto stem = match(name, "(.*)_pt(ds|sz)");
    return !words.empty() && !name.starts_with("_Z") &&
           !words.contains(stem ? stem->front() : name);
  });
  return found;
}

std::vector<VendorLibrary> vendor_libraries(Backend backend) {
  const Node table = parse_resource("catalog/abi/vendors.toml");
  std::vector<VendorLibrary> libraries;
  for (const Node& row : table.table_at(backend_name(backend)).entries()) {
    libraries.push_back(
        {.file = "lib" + row.key + ".so",
         .symbols = row.require("symbols").text(),
         .headers = row.texts_at("headers"),
         .loaded_by = row.find("with-torch") != nullptr ? device_of(backend)->torch_library : ""});
  }
  return libraries;
}

}  // namespace kbuild
