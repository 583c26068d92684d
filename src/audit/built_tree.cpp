#include "audit/built_tree.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/metadata.hpp"
#include "spec/spec.hpp"
#include "support/error.hpp"

namespace kbuild {

std::vector<fs::path> find_built_variants(const fs::path& folder) {
  for (const fs::path& parent : {folder / "result", folder / "build", folder}) {
    std::vector<fs::path> variants;
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(parent, absent)) {
      if (fs::exists(entry.path() / metadata_file)) {
        variants.push_back(entry.path().lexically_normal());
      }
    }
    if (!variants.empty()) {
      std::ranges::sort(variants);
      return variants;
    }
  }
  throw Error(fmt::format("{} holds no built variant", folder.string()),
              {.hint = "run `kbuild build` first"});
}

Json read_metadata(const fs::path& variant) {
  const fs::path file = variant / metadata_file;
  const auto require = [&](bool holds, std::string_view expectation) {
    if (!holds) {
      throw Error(fmt::format("{} {}", file.string(), expectation),
                  {.hint = "build the variant again"});
    }
  };
  Json metadata = Json::parse(read_file(file), nullptr, false);
  require(metadata.is_object(), "is not a JSON object");
  const auto at = [&](const char* pointer) {
    return metadata.value(Json::json_pointer(pointer), Json());
  };
  const auto text_at = [&](const char* pointer) {
    return at(pointer).is_string() ? at(pointer).get<std::string>() : "";
  };
  require(match(text_at("/name"), kernel_name_pattern).has_value(), "needs a valid 'name'");
  require(!text_at("/id").empty(), "needs an 'id'");
  require(at("/version").is_number_unsigned(), "needs a whole number as 'version'");
  require(at("/license").is_string(), "needs a 'license'");
  require(at("/python-depends").is_array(), "needs the list 'python-depends'");
  require(backend_name.parse(text_at("/backend/type")).has_value(), "needs a known 'backend.type'");
  return metadata;
}

}  // namespace kbuild
