#include "audit/built_tree.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/spec.hpp"
#include "support/error.hpp"
#include "tree/metadata.hpp"

namespace kbuild {

namespace {

bool is_from_kbuild(const std::vector<fs::path>& variants) {
  return std::ranges::any_of(variants, [](const fs::path& variant) {
    return names_kbuild_as_builder(Json::parse(read_file(variant / metadata_file), nullptr, false));
  });
}

}  // namespace

std::vector<fs::path> variants_directly_in(const fs::path& parent) {
  std::vector<fs::path> variants;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(parent, absent)) {
    if (fs::exists(entry.path() / metadata_file, absent)) {
      variants.push_back(entry.path().lexically_normal());
    }
  }
  std::ranges::sort(variants);
  return variants;
}

std::vector<fs::path> built_variants_in(const fs::path& folder) {
  std::vector<fs::path> result = variants_directly_in(folder / "result");
  std::vector<fs::path> built = variants_directly_in(folder / "build");
  if (!result.empty()) {
    return is_from_kbuild(built) && !is_from_kbuild(result) ? built : result;
  }
  if (!built.empty()) {
    return built;
  }
  const bool is_variant = fs::exists(folder / metadata_file);
  // A package may have a subfolder with a metadata.json of its own.
  if (!is_variant || !fs::exists(folder / "__init__.py")) {
    built = variants_directly_in(folder);
  }
  return built.empty() && is_variant ? std::vector{fs::canonical(folder)} : built;
}

std::vector<fs::path> find_built_variants(const fs::path& folder) {
  std::vector<fs::path> variants = built_variants_in(folder);
  if (variants.empty()) {
    throw Error(fmt::format("{} holds no built variant", folder.string()),
                {.hint = "run `kbuild build` first"});
  }
  return variants;
}

Json read_metadata(const fs::path& variant) {
  const fs::path file = variant / metadata_file;
  return parse_metadata(read_file(file), file.string());
}

Json parse_metadata(std::string_view text, std::string_view shown_name) {
  const auto require = [&](bool holds, std::string_view expectation) {
    if (!holds) {
      throw Error(fmt::format("{} {}", shown_name, expectation),
                  {.hint = "build the variant again"});
    }
  };
  Json metadata = Json::parse(text, nullptr, false);
  require(metadata.is_object(), "is not a JSON object");
  const auto at = [&](const char* pointer) {
    const Json::json_pointer path(pointer);
    return metadata.contains(path) ? metadata.at(path) : Json();
  };
  const auto text_at = [&](const char* pointer) {
    return at(pointer).is_string() ? at(pointer).get<std::string>() : "";
  };
  require(match(text_at("/name"), kernel_name_pattern).has_value(), "needs a valid 'name'");
  require(!text_at("/id").empty(), "needs an 'id'");
  require(at("/version").is_number_unsigned(), "needs a whole number as 'version'");
  require(at("/license").is_string(), "needs a 'license'");
  require(at("/python-depends").is_array(), "needs the list 'python-depends'");
  require(backend_name.parse(text_at("/backend/type")) || text_at("/backend/type") == "agnostic",
          "needs a known 'backend.type'");
  require(!metadata.contains("build-layout") || layout_name.parse(text_at("/build-layout")),
          "needs a known 'build-layout'");
  require(at("/kernels-minver").is_null() ||
              match(text_at("/kernels-minver"), R"([0-9]+\.[0-9]+\.[0-9]+)"),
          "needs three numbers as 'kernels-minver'");
  return metadata;
}

}  // namespace kbuild
