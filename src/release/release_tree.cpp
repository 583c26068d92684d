#include "release/release_tree.hpp"

#include <fmt/format.h>

#include "audit/built_tree.hpp"
#include "generate/card.hpp"
#include "tree/metadata.hpp"
#include "tree/provenance.hpp"

namespace kbuild {
namespace {

std::optional<std::string> text_at(const Json& document, const char* pointer) {
  const Json value = value_at(document, pointer);
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

// A link would publish a file of the host's. Those of a Nix result lead to files that all can read.
void require_own_file(const fs::path& top, const fs::path& path) {
  if (!is_within(fs::canonical(path), "/nix/store")) {
    require_inside_project(fs::canonical(top), fs::absolute(path));
  }
}

FileSet read_own_files(const fs::path& top, const fs::path& folder) {
  require_own_file(top, folder);
  FileSet files = read_variant_folder(folder);
  for (const auto& [path, blob] : files) {
    require_own_file(top, blob.file());
  }
  return files;
}

BuiltVariant read_variant(const fs::path& top, const fs::path& path) {
  BuiltVariant variant{
      .folder = path, .files = read_own_files(top, path), .metadata = read_metadata(path)};
  const auto file = variant.files.find(std::string(provenance_file));
  variant.origin =
      SourceRecord::read(variant.metadata, file == variant.files.end() ? "" : file->second.read());
  return variant;
}

void read_manifest(const fs::path& file, ReleaseTree& tree) {
  const Json manifest = Json::parse(read_file(file), nullptr, false);
  if (value_at(manifest, "/format") != manifest_format) {
    throw Error(fmt::format("{} is not a manifest of format {}", file.string(), manifest_format),
                {.hint = "use the kbuild that wrote it, or package the variants again"});
  }
  tree.repo_id = text_at(manifest, "/repo_id");
  tree.branch = text_at(manifest, "/branch");
  tree.arch = text_at(manifest, "/arch");
  // A copy that went wrong must not pass for a smaller release.
  for (const Json& entry : value_at(manifest, "/variants")) {
    const auto found = tree.variants.find(text_at(entry, "/name").value_or(""));
    if (found == tree.variants.end() ||
        found->second.files.at(std::string(metadata_file)).digest().hex() !=
            text_at(entry, "/metadata_sha256")) {
      throw Error(fmt::format("{} lists {}, which is missing or has changed", file.string(),
                              text_at(entry, "/name").value_or("a variant")),
                  {.hint = "copy the whole package again, or delete the manifest"});
    }
  }
}

bool is_same_version(const BuiltVariant& first, const BuiltVariant& second) {
  return first.metadata.at("name") == second.metadata.at("name") &&
         first.metadata.at("version") == second.metadata.at("version");
}

std::string describe(const BuiltVariant& variant) {
  return fmt::format("{}: {} version {}, {}", variant.folder.string(),
                     variant.metadata.at("name").get<std::string>(),
                     variant.metadata.at("version").dump(), variant.origin.text());
}

// A signed copy takes the place of an equal one that has no signature.
void add_variant(ReleaseTree& tree, const std::string& name, const BuiltVariant& variant,
                 Gate& gate) {
  const auto [kept, added] = tree.variants.emplace(name, variant);
  if (added) {
    return;
  }
  if (digest_field(kept->second.files) != digest_field(variant.files)) {
    gate.refuse({.message = "there are two different builds of " + name,
                 .lines = {describe(kept->second), describe(variant)},
                 .remedy = "leave one out; `kbuild verify --against` shows how they differ"});
  } else if (variant.files.contains(std::string(signature_file))) {
    kept->second = variant;
  }
}

void refuse_mixture(const ReleaseTree& tree, Gate& gate, Reporter& reporter) {
  bool is_one_version = true;
  bool is_one_origin = true;
  Strings lines;
  for (const auto& [name, variant] : tree.variants) {
    lines.push_back(describe(variant));
    for (const auto& [other_name, other] : tree.variants) {
      is_one_version &= is_same_version(variant, other);
      is_one_origin &= variant.origin.agrees_with(other.origin);
    }
  }
  if (!is_one_version || !is_one_origin) {
    gate.refuse({.message = "the variants were built from different sources",
                 .lines = lines,
                 .remedy = "build the older ones again, or delete them",
                 .overruled_by = is_one_version ? &Tolerance::mixed_sources : nullptr});
  } else if (tree.variants.size() > 1 && !tree.variants.begin()->second.origin.is_known()) {
    reporter.warning("the variants record no sources, so they may not belong together");
  }
}

template <typename Value>
void take_if_unset(std::optional<Value>& kept, const std::optional<Value>& offered) {
  if (!kept) {
    kept = offered;
  }
}

}  // namespace

Strings BuiltVariant::archs() const {
  Strings names;
  for (const Json& name : value_at(metadata, "/backend/archs")) {
    if (name.is_string()) {
      names.push_back(name);
    }
  }
  return names;
}

std::string ReleaseTree::label() const {
  return fmt::format("v{}{}", version, arch ? "-" + *arch : "");
}

ReleaseTree read_release_tree(const fs::path& folder, const Strings& only) {
  ReleaseTree tree;
  const std::vector<fs::path> found = find_built_variants(folder);
  for (const fs::path& path : found) {
    if (only.empty() || contains(only, path.filename().string())) {
      const BuiltVariant& variant = tree.variants[path.filename()] = read_variant(folder, path);
      tree.name = variant.metadata.at("name");
      tree.version = variant.metadata.at("version");
    }
  }
  // What lies beside a folder that was named alone is not part of it.
  if (fs::equivalent(found.front(), folder)) {
    return tree;
  }
  // In a project, the CARD.md at the top is the template; the finished one is beside the variants.
  fs::path extras = found.front().parent_path();
  if (fs::exists(folder / manifest_file)) {
    read_manifest(folder / manifest_file, tree);
  }
  if (spec_files_in(folder).empty() && fs::exists(folder / "build") &&
      !fs::exists(extras / card_file) && !fs::exists(extras / "benchmarks")) {
    extras = folder;
  }
  tree.extras_folder = extras;
  if (fs::is_regular_file(extras / card_file) && spec_files_in(extras).empty()) {
    require_own_file(folder, extras / card_file);
    tree.card = Blob(Digest::of_file(extras / card_file), extras / card_file);
  }
  if (fs::is_directory(extras / "benchmarks")) {
    tree.benchmarks = read_own_files(folder, extras / "benchmarks");
  }
  return tree;
}

bool from_same_sources(const ReleaseTree& first, const ReleaseTree& second) {
  return std::ranges::all_of(first.variants, [&](const auto& one) {
    return std::ranges::all_of(second.variants, [&](const auto& other) {
      return is_same_version(one.second, other.second) && one.second.origin.is_known() &&
             one.second.origin.agrees_with(other.second.origin);
    });
  });
}

ReleaseTree merge_trees(const std::vector<ReleaseTree>& trees, Gate& gate, Reporter& reporter) {
  ReleaseTree merged = trees.at(0);
  merged.variants.clear();
  for (const ReleaseTree& tree : trees) {
    if (tree.arch != merged.arch) {
      throw Error(fmt::format("{} and {} are for different GPUs", merged.label(), tree.label()),
                  {.hint = "package each by itself"});
    }
    for (const auto& [name, variant] : tree.variants) {
      add_variant(merged, name, variant, gate);
    }
    take_if_unset(merged.card, tree.card);
    take_if_unset(merged.project, tree.project);
    take_if_unset(merged.repo_id, tree.repo_id);
    take_if_unset(merged.branch, tree.branch);
    merged.benchmarks.insert(tree.benchmarks.begin(), tree.benchmarks.end());
  }
  refuse_mixture(merged, gate, reporter);
  return merged;
}

}  // namespace kbuild
