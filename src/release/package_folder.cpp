#include "release/package_folder.hpp"

#include <fmt/format.h>

#include <set>

#include "generate/card.hpp"
#include "release/pypi_wheel.hpp"
#include "release/wheel_index.hpp"
#include "support/archive_writer.hpp"
#include "tree/metadata.hpp"
#include "tree/written_files.hpp"

namespace kbuild {
namespace {

FileSet extras_of(const ReleaseTree& tree) {
  FileSet files;
  add_under(files, "benchmarks", tree.benchmarks);
  if (tree.card) {
    files.emplace(card_file, *tree.card);
  }
  return files;
}

// Unpacked in one place, the variants' archives make up the tree again.
fs::path write_variant_archive(const ReleaseTree& tree, const std::string& name,
                               const fs::path& folder) {
  const fs::path root = package_path("", tree);
  FileSet files;
  add_under(files, root.string(), extras_of(tree));
  add_under(files, (root / "build" / name).string(), tree.variants.at(name).files);
  fs::path file = folder / fmt::format("{}-{}-{}.tar.gz", tree.name, tree.label(), name);
  write_archive(file, ArchiveFormat::tar_gz, {files.begin(), files.end()});
  return file;
}

Json describe_file(const fs::path& file, const fs::path& package) {
  return {{"path", file.lexically_relative(package)},
          {"bytes", fs::file_size(file)},
          {"sha256", Digest::of_file(file).hex()}};
}

Json write_variant(const ReleaseTree& tree, const std::string& name, const PackageOptions& options,
                   const fs::path& package, std::vector<WrittenWheel>& wheels, Reporter& reporter) {
  const BuiltVariant& variant = tree.variants.at(name);
  const std::optional<GitState>& git = variant.origin.git;
  write_files(variant.files, package / "build" / name);
  Json entry{{"name", name},
             {"id", variant.metadata.at("id")},
             {"backend", variant.metadata.at("backend").at("type")},
             {"archs", variant.archs()},
             {"sources", or_null(variant.origin.sources)},
             {"commit", git && !git->commit.empty() ? Json(git->commit) : Json()},
             {"dirty", git && git->dirty},
             {"metadata_sha256", variant.files.at(std::string(metadata_file)).digest().hex()},
             {"archive", nullptr},
             {"wheel", nullptr}};
  if (options.archives) {
    entry["archive"] =
        describe_file(write_variant_archive(tree, name, package / "archives"), package);
  }
  if (options.wheels) {
    if (const auto wheel = variant_wheel(variant, options.wheel_version, tree.card)) {
      entry["wheel"] = describe_file(wheel->write_into(package / "wheels"), package);
      wheels.push_back({.variant = VariantName::parse(name).value(),
                        .version = wheel->metadata.value_of("Version"),
                        .file = wheel->file_name(),
                        .sha256 = entry["wheel"]["sha256"],
                        .requires_python = wheel->metadata.value_of("Requires-Python")});
    } else {
      reporter.warning(fmt::format("{} gets no wheel: kbuild knows no tag for it", name));
    }
  }
  return entry;
}

Json write_indexes(const ReleaseTree& tree, std::vector<WrittenWheel> wheels,
                   const PackageOptions& options, const fs::path& package) {
  std::erase_if(wheels, [](const WrittenWheel& wheel) { return wheel.variant.framework == "mlx"; });
  if (wheels.empty()) {
    return Json::array();
  }
  const std::string& base = options.base_url;
  const WheelIndexes indexes = index_wheels(
      tree.name, wheels,
      base.empty() ? ""
                   : base + (base.ends_with('/') ? "" : "/") + package_path("", tree).string());
  write_files(indexes.pages, package);
  return indexes.entries;
}

Json write_pypi_wheels(const ReleaseTree& tree, const PackageOptions& options,
                       const fs::path& package, Reporter& reporter) {
  Json entries = Json::array();
  // A tree for one GPU would give a second wheel of the same name.
  if (!options.pypi_wheel || tree.arch) {
    return entries;
  }
  for (const Wheel& wheel : pypi_wheels(tree, options.pypi_variants, options.wheel_version)) {
    const fs::path file = wheel.write_into(package / "pypi");
    entries.push_back(describe_file(file, package));
    if (const std::uint64_t size = fs::file_size(file); size > pypi_size_limit) {
      reporter.warning(fmt::format(
          "{} has {}, and PyPI's limit is 100 MB unless you ask it for more; choose fewer variants "
          "with --pypi-variant, or build fewer architectures",
          wheel.file_name(), format_bytes(size)));
    }
  }
  return entries;
}

// The hash of all else in it, by which an edit shows.
Json sealed_manifest(Json manifest) {
  manifest["sha256"] = "";
  manifest["sha256"] = Digest::of(to_text(manifest)).hex();
  return manifest;
}

// A manifest of release 0.1.0 has no list of files, but names all except the card and benchmarks.
WrittenFiles written_in_package(const fs::path& package) {
  WrittenFiles written;
  if (!fs::exists(package / manifest_file)) {
    return written;
  }
  const Blob text(read_file(package / manifest_file));
  const Json manifest = Json::parse(text.read(), nullptr, false);
  if (!manifest.contains("sha256") || sealed_manifest(manifest) == manifest) {
    written.add(std::string(manifest_file), text.digest().hex());
  }
  if (manifest.contains("files")) {
    written.add_listed(manifest.at("files"));
    return written;
  }
  for (const Json& entry : value_at(manifest, "/variants")) {
    written.add_listed(Json::array({value_at(entry, "/archive"), value_at(entry, "/wheel")}));
    const fs::path variant = fs::path("build") / entry.at("name").get<std::string>();
    const Json metadata = Json::parse(read_file(package / variant / metadata_file), nullptr, false);
    written.add(variant / metadata_file, entry.at("metadata_sha256"));
    for (const auto& [path, hash] : digest_files(metadata)) {
      written.add(variant / path, hash);
    }
  }
  return written;
}

// What the user put into the package does not become kbuild's by being carried into the next one.
std::set<fs::path> carried_over(const ReleaseTree& tree, const fs::path& package,
                                const WrittenFiles& written) {
  FileSet files = extras_of(tree);
  for (const auto& [name, variant] : tree.variants) {
    add_under(files, "build/" + name, variant.files);
  }
  std::set<fs::path> paths;
  for (const auto& [path, blob] : files) {
    std::error_code absent;
    if (fs::equivalent(blob.file(), package / path, absent) &&
        !written.is_unchanged(package, path)) {
      paths.insert(path);
    }
  }
  return paths;
}

}  // namespace

fs::path package_path(const fs::path& out, const ReleaseTree& tree) {
  return (out / tree.name / tree.label()).lexically_normal();
}

Json write_package(const fs::path& out, const ReleaseTree& tree, const PackageOptions& options,
                   Reporter& reporter) {
  const fs::path destination = package_path(out, tree);
  const fs::path leftovers = destination.parent_path() / ".kbuild-staging";
  remove_tree(leftovers);
  const TempDir staging(leftovers);
  const fs::path package = staging.path() / "package";
  write_files(extras_of(tree), package);
  Json manifest{{"format", manifest_format},        {"name", tree.name},
                {"version", tree.version},          {"arch", or_null(tree.arch)},
                {"repo_id", or_null(tree.repo_id)}, {"branch", or_null(tree.branch)},
                {"variants", Json::array()}};
  manifest["pypi_wheels"] = write_pypi_wheels(tree, options, package, reporter);
  std::vector<WrittenWheel> wheels;
  reporter.expect(tree.variants.size());
  for (const std::string& name : keys_of(tree.variants)) {
    Activity activity(reporter, "package " + name);
    manifest["variants"].push_back(write_variant(tree, name, options, package, wheels, reporter));
    activity.finish(Outcome::done);
  }
  manifest["indexes"] = write_indexes(tree, std::move(wheels), options, package);
  manifest["files"] = Json::array();
  const WrittenFiles written = written_in_package(destination);
  const std::set<fs::path> foreign = carried_over(tree, destination, written);
  for (const std::string& path : list_files(package)) {
    if (!foreign.contains(path)) {
      manifest["files"].push_back(describe_file(package / path, package));
    }
  }
  manifest = sealed_manifest(std::move(manifest));
  write_file(package / manifest_file, to_text(manifest));
  keep_foreign_files(destination, written, package, reporter);
  replace_folder(package, destination);
  remove_tree(leftovers);
  return manifest;
}

}  // namespace kbuild
