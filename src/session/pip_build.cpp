#include "session/pip_build.hpp"

#include <fmt/format.h>

#include "release/import_hooks.hpp"
#include "session/python_import.hpp"
#include "spec/extension.hpp"
#include "spec/inputs.hpp"
#include "support/archive_writer.hpp"
#include "support/url_secrets.hpp"
#include "toolchain/lock_file.hpp"
#include "tree/zip_layout.hpp"

namespace kbuild {
namespace {

constexpr const char* pyproject_file = "pyproject.toml";
constexpr const char* editable_folder = "build/.editable";

// Installers read [project] themselves, and expect the wheel to agree with it.
void adopt_project_table(const Project& project, Wheel& wheel) {
  const Node document = parse_toml(read_source_text(project.shown_root / pyproject_file));
  const Node& table = document.table_at("project");
  const Distribution own = read_pyproject_table(table);
  if (const auto name = table.text_at("name")) {
    if (!match(*name, "[A-Za-z0-9]([-._A-Za-z0-9]*[A-Za-z0-9])?")) {
      table.require("name").reject(fmt::format("'{}' cannot name a project", *name),
                                   "use letters, digits and dashes");
    }
    wheel.metadata.set("Name", join(split(to_lower(*name), "-_."), "-"));
  }
  if (!own.version.empty()) {
    wheel.metadata.set("Version", own.version);
  }
  for (const auto& [field, value] : own.fields) {
    wheel.metadata.set(field, value);
  }
  wheel.metadata.add_requirements(own);
  if (!own.entry_points.empty()) {
    wheel.info.insert_or_assign("entry_points.txt", Blob(entry_points_text(own)));
  }
}

// Unlike an index's wheel, it does not pin Torch: pip may take it from its cache in another
// environment, and would then replace the Torch there.
Wheel wheel_of(const BuiltVariant& variant) {
  std::optional<Wheel> wheel = bare_wheel(variant, "", std::nullopt);
  if (!wheel) {
    throw Error(fmt::format("no wheel's tag fits {}", variant.folder.filename().string()));
  }
  return *wheel;
}

BuiltVariant build_variant(const Host& host, const OpenProject& open, const BuildRequest& request) {
  // A fault in pyproject.toml shows before the compiles.
  Wheel trial{.metadata = CoreMetadata("")};
  adopt_project_table(open.project, trial);
  const fs::path built = build_one(host, open, request);
  return read_release_tree(request.out).variants.at(built.filename());
}

// Where the wheel has each of the project's own files, and where the project does.
TextTable installed_sources(const Project& project) {
  const Spec& spec = project.spec;
  TextTable sources;
  for (const fs::path place : keys_of(project.package)) {
    if (!spec.is_extension()) {
      sources[spec.module / place] = package_folder(spec) / place;
    }
    for (const InstalledFiles& files : spec.extension.files) {
      const std::string path =
          (files.from / place.lexically_relative(files.into)).lexically_normal();
      if (project.other_files.contains(path) &&
          project.other_files.at(path).digest() == project.package.at(place).digest()) {
        sources[place] = project.moved.contains(path) ? project.moved.at(path) : path;
      }
    }
  }
  return sources;
}

fs::path write_linked_tree(const Project& project, const FileSet& files, const fs::path& variant) {
  require_inside_project(project.root, editable_folder);
  const fs::path parent = project.root / editable_folder;
  fs::create_directories(parent);
  const TempDir staging(parent, unfinished_prefix);
  const fs::path tree = staging.path() / "tree";
  write_files(files, tree);
  for (const auto& [place, path] : installed_sources(project)) {
    // kbuild may have put a file of its own in that place.
    if (files.contains(place) && files.at(place).digest() == Digest::of_file(project.root / path)) {
      fs::remove(tree / place);
      fs::create_symlink(project.root / path, tree / place);
    }
  }
  replace_folder(tree, parent / variant.filename());
  return parent / variant.filename();
}

}  // namespace

fs::path build_pip_wheel(const Host& host, const OpenProject& open, BuildRequest request,
                         const fs::path& folder) {
  const TempDir scratch = host.store.scratch();
  request.out = scratch.path();
  const BuiltVariant variant = build_variant(host, open, request);
  Wheel wheel = wheel_of(variant);
  const Variant& chosen = open.selected.variants.front();
  if (chosen.is_compiled() && built_against(chosen.framework) == Framework::torch) {
    add_torch_guards(variant, wheel);
  }
  adopt_project_table(open.project, wheel);
  return wheel.write_into(folder);
}

fs::path build_editable_wheel(const Host& host, const OpenProject& open, BuildRequest request,
                              const fs::path& folder) {
  const TempDir scratch = host.store.scratch();
  request.out = scratch.path();
  const Spec& spec = open.project.spec;
  const BuiltVariant variant = build_variant(host, open, request);
  Wheel wheel = wheel_of(variant);
  if (!spec.is_extension()) {
    wheel.files.clear();
    add_under(wheel.files, spec.module, unzipped(variant.files, variant.metadata));
  }
  const std::string tree = write_linked_tree(open.project, wheel.files, variant.folder);
  if (tree.contains('\n')) {
    throw Error("Python cannot be pointed at a folder whose path has a line break");
  }
  wheel.files = {{fmt::format("__editable__.{}.pth", spec.module), Blob(tree + '\n')}};
  adopt_project_table(open.project, wheel);
  return wheel.write_into(folder);
}

fs::path build_sdist(const fs::path& project_folder, const fs::path& folder) {
  const Project project = load_project(project_folder);
  const Spec& spec = project.spec;
  Wheel described{.metadata =
                      CoreMetadata(spec.name, spec.is_extension() ? spec.extension.project.version
                                                                  : std::to_string(spec.version))};
  described.metadata.add("Dynamic", "Requires-Dist");
  adopt_project_table(project, described);
  FileSet inputs = inputs_of(project);
  inputs.emplace("PKG-INFO", Blob(described.metadata.text()));
  Strings settings = keys_of(project.definition);
  append(settings, {pyproject_file, std::string(lock_file)});
  for (const std::string& name : settings) {
    if (fs::exists(project.root / name)) {
      require_inside_project(project.root, name);
      inputs.insert_or_assign(name, Blob(without_passwords(read_file(project.root / name))));
    }
  }
  FileSet members;
  add_under(members, described.metadata.stem(), inputs);
  fs::path archive = folder / (described.metadata.stem() + ".tar.gz");
  write_archive(archive, ArchiveFormat::tar_gz, {members.begin(), members.end()});
  return archive;
}

}  // namespace kbuild
