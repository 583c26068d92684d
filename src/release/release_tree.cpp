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
  require_release_build(path, variant.metadata);
  if (const auto file = variant.files.find(std::string(provenance_file));
      file != variant.files.end()) {
    variant.sources = text_at(Json::parse(file->second.read(), nullptr, false),
                              "/predicate/buildDefinition/externalParameters/sources");
  }
  variant.git = recorded_git_state(variant.metadata);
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

// Nothing if the two record nothing that can be compared.
std::optional<bool> agree(const BuiltVariant& first, const BuiltVariant& second) {
  if (first.metadata.at("name") != second.metadata.at("name") ||
      first.metadata.at("version") != second.metadata.at("version")) {
    return false;
  }
  if (first.sources && second.sources) {
    return first.sources == second.sources;
  }
  if (first.git && second.git && !first.git->unknown && !second.git->unknown) {
    return first.git->commit == second.git->commit && first.git->dirty == second.git->dirty;
  }
  return std::nullopt;
}

std::string origin_of(const BuiltVariant& variant) {
  std::string text = fmt::format("{}: {} version {}", variant.folder.string(),
                                 variant.metadata.at("name").get<std::string>(),
                                 variant.metadata.at("version").dump());
  if (variant.sources) {
    text += ", sources " + variant.sources->substr(0, 12);
  }
  if (variant.git && !variant.git->commit.empty()) {
    text +=
        ", commit " + variant.git->commit.substr(0, 12) + (variant.git->dirty ? " (dirty)" : "");
  }
  return text + '\n';
}

// Gives whether it could be shown to belong with the others.
bool add_variant(ReleaseTree& tree, const std::string& name, const BuiltVariant& variant) {
  bool shown = true;
  for (const auto& [other_name, other] : tree.variants) {
    const auto same = agree(other, variant);
    if (!same.value_or(true)) {
      throw Error("the variants were built from different sources",
                  {.detail = origin_of(other) + origin_of(variant),
                   .hint = "build the older ones again, or delete them"});
    }
    shown &= same.has_value();
  }
  const auto [kept, added] = tree.variants.emplace(name, variant);
  if (added) {
    return shown;
  }
  if (digest_field(kept->second.files) != digest_field(variant.files)) {
    throw Error(fmt::format("there are two different builds of {}", name),
                {.detail = origin_of(kept->second) + origin_of(variant),
                 .hint = "leave one out; `kbuild verify --against` shows how they differ"});
  }
  if (variant.files.contains(std::string(signature_file))) {
    kept->second = variant;
  }
  return shown;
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
      return agree(one.second, other.second).value_or(false);
    });
  });
}

ReleaseTree merge_trees(const std::vector<ReleaseTree>& trees, Reporter& reporter) {
  ReleaseTree merged = trees.at(0);
  merged.variants.clear();
  bool all_shown = true;
  for (const ReleaseTree& tree : trees) {
    if (tree.arch != merged.arch) {
      throw Error(fmt::format("{} and {} are for different GPUs", merged.label(), tree.label()),
                  {.hint = "package each by itself"});
    }
    for (const auto& [name, variant] : tree.variants) {
      all_shown &= add_variant(merged, name, variant);
    }
    take_if_unset(merged.card, tree.card);
    take_if_unset(merged.repo_id, tree.repo_id);
    take_if_unset(merged.branch, tree.branch);
    merged.benchmarks.insert(tree.benchmarks.begin(), tree.benchmarks.end());
  }
  if (!all_shown) {
    reporter.warning("some variants record no sources, so they may not belong together");
  }
  return merged;
}

}  // namespace kbuild
