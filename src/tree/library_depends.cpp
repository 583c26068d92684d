#include "tree/library_depends.hpp"

#include <fmt/format.h>

#include "spec/document.hpp"
#include "support/elf.hpp"
#include "support/json.hpp"
#include "support/resources.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

// For each Torch release that loads the variant, the wheels that it installs.
std::vector<Strings> wheels_of_releases(const VariantName& name) {
  std::map<Version, Strings> known;
  const Json table = Json::parse(resource("catalog/abi/torch_wheels.json"));
  for (const auto& [release, wheels] : table.items()) {
    known.emplace(Version::parse(release).value(), wheels.get<Strings>());
  }
  // A release that the catalog lacks is taken to be like the nearest that it has.
  auto release = known.lower_bound(std::min(name.version.value(), known.rbegin()->first));
  std::vector<Strings> lists{release->second};
  while (name.kind == VariantName::Kind::stable_abi && ++release != known.end()) {
    lists.push_back(release->second);
  }
  return lists;
}

Strings needed_by(const FileSet& files) {
  Strings needed;
  for (const auto& [path, blob] : files) {
    if (is_shared_library_name(path) && blob.read().starts_with(ELFMAG)) {
      append_missing(needed, ElfFile(blob).needed_libraries());
    }
  }
  for (const fs::path path : keys_of(files)) {
    std::erase(needed, path.filename());
  }
  return needed;
}

}  // namespace

TextTable library_depends(const std::string& variant, const FileSet& files) {
  const auto name = VariantName::parse(variant);
  if (!name || name->framework != "torch" || name->backend != "cuda" || !name->version ||
      !name->toolkit) {
    return {};
  }
  const Node vendors = parse_resource("catalog/abi/vendors.toml");
  const std::vector<Strings> releases = wheels_of_releases(*name);
  TextTable depends;
  for (const std::string& soname : needed_by(files)) {
    const auto parts = match(soname, R"(lib(.*)\.so\.([0-9]+))");
    const Node* row = parts ? vendors.require("wheels").find(parts->front()) : nullptr;
    const Node* wheel = row == nullptr ? row : row->find(std::to_string(name->toolkit->major()));
    // Each release's list is for one toolkit. Its other flavours install the same libraries.
    const auto installs = [&](const Strings& wheels) {
      return std::ranges::any_of(row->entries(),
                                 [&](const Node& one) { return contains(wheels, one.text()); });
    };
    if (wheel != nullptr && !std::ranges::all_of(releases, installs)) {
      depends[soname] = fmt::format("{}=={}.*", wheel->text(), parts->back());
    }
  }
  return depends;
}

}  // namespace kbuild
