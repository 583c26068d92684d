#include "session/pip_build.hpp"

#include <fmt/format.h>

#include "release/import_hooks.hpp"
#include "session/editable_install.hpp"
#include "session/project_table.hpp"
#include "session/python_import.hpp"
#include "spec/inputs.hpp"
#include "support/archive_writer.hpp"
#include "support/url_secrets.hpp"
#include "toolchain/lock_file.hpp"
#include "tree/zip_layout.hpp"

namespace kbuild {
namespace {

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
  const fs::path built = build_one(host, open, request);
  return read_release_tree(request.out).variants.at(built.filename());
}

bool has_text(const Node& node, const std::string& text) {
  return node.scalar == text ||
         std::ranges::any_of(node.children, [&](const Node& one) { return has_text(one, text); });
}

// A build reads all that a pattern matches, so to leave such a file out could change the result.
void reject_swept_sources(const Project& project, Strings paths, FileFilter& filter) {
  const Node spec = parse_spec_file(project.root / project.spec_file);
  std::erase_if(paths, [&](const std::string& path) {
    const auto matches = [&](const std::string& glob) { return glob_matches(glob, path); };
    return std::ranges::none_of(project.globs, matches) || has_text(spec, path) ||
           filter.admits(path);
  });
  if (!paths.empty()) {
    throw Error(fmt::format("patterns in {} would put files that git lacks into the sdist: {}",
                            project.spec_file, join(paths, ", ")),
                {.hint = "`git add` them, move them away, or list them by name in the spec"});
  }
}

// Every build reads the settings, so to leave them out could change the result.
void reject_local_settings(const Project& project, FileFilter& filter) {
  for (const std::string& name : keys_of(project.definition)) {
    if (name != project.spec_file && !filter.admits(name)) {
      throw Error(fmt::format("the sdist would need {}, which git lacks", name),
                  {.hint = "`git add` it, with --force if git ignores it, or move it away"});
    }
  }
}

// A build takes such files as a last resort, and the gate then refuses it. No gate sees an sdist.
void reject_unchosen_files(const Project& project, Strings paths, const FileFilter& filter) {
  if (const auto& failure = filter.failure()) {
    throw Error("cannot tell which files belong in the sdist: " + *failure,
                {.hint = "make it in a working clone, or in a copy that has no .git"});
  }
  std::erase_if(paths,
                [&](const std::string& path) { return !project.unversioned.contains(path); });
  if (!paths.empty() && GitIndex(project.root).tracks_any()) {
    throw Error("the sdist would hold files that git does not track: " + join(paths, ", "),
                {.hint = fmt::format("`git add` {} and the files that belong", project.spec_file)});
  }
}

// All that is known before a build.
Wheel unbuilt_wheel(const Project& project, const ProjectTable& table) {
  const Spec& spec = project.spec;
  Wheel wheel{.metadata = CoreMetadata(spec.name, std::to_string(spec.version))};
  if (spec.is_extension()) {
    wheel.metadata = describe_extension(project);
  } else {
    for (const std::string& path : keys_of(project.licenses)) {
      wheel.metadata.add("License-File", path);
    }
  }
  table.apply_to(wheel);
  return wheel;
}

}  // namespace

fs::path build_pip_wheel(const Host& host, const OpenProject& open, BuildRequest request,
                         const fs::path& folder) {
  const ProjectTable table(open.project);
  const TempDir scratch = host.store.scratch();
  request.out = scratch.path();
  const BuiltVariant variant = build_variant(host, open, request);
  Wheel wheel = wheel_of(variant);
  const Variant& chosen = open.selected.variants.front();
  if (chosen.is_compiled() && built_against(chosen.framework) == Framework::torch) {
    add_torch_guards(variant, wheel);
  }
  table.apply_to(wheel);
  return wheel.write_into(folder);
}

fs::path build_editable_wheel(const Host& host, const OpenProject& open, BuildRequest request,
                              const fs::path& folder) {
  const ProjectTable table(open.project);
  const TempDir scratch = host.store.scratch();
  request.out = scratch.path();
  const Spec& spec = open.project.spec;
  const BuiltVariant variant = build_variant(host, open, request);
  Wheel wheel = wheel_of(variant);
  table.apply_to(wheel);
  if (!spec.is_extension()) {
    wheel.files.clear();
    add_under(wheel.files, spec.module, unzipped(variant.files, variant.metadata));
  }
  wheel.files =
      install_editable(open.project, variant.folder.filename(), wheel.files, host.reporter);
  return wheel.write_into(folder);
}

Json static_dist_info(const fs::path& project_folder) {
  const Project project = load_project(project_folder);
  const ProjectTable table(project);
  if (!std::ranges::all_of(table.dynamic_fields(),
                           [](const std::string& field) { return field == "License-File"; })) {
    return nullptr;
  }
  const Wheel wheel = unbuilt_wheel(project, table);
  Json files{{"METADATA", wheel.metadata.text()}};
  if (const auto found = wheel.info.find("entry_points.txt"); found != wheel.info.end()) {
    files[found->first] = found->second.read();
  }
  return {{"folder", wheel.metadata.folder()}, {"files", files}};
}

fs::path build_sdist(const Host& host, const fs::path& project_folder, const fs::path& folder) {
  const Project project = load_project(project_folder);
  for (const std::string& text : project.warnings) {
    host.reporter.warning(text);
  }
  const ProjectTable table(project);
  FileSet inputs = inputs_of(project);
  FileFilter filter(project.root, project.spec_file, Untracked::leave_out);
  reject_unchosen_files(project, keys_of(inputs), filter);
  reject_swept_sources(project, keys_of(inputs), filter);
  reject_local_settings(project, filter);
  inputs.insert(table.files().begin(), table.files().end());
  for (auto& [path, file] : inputs) {
    file = file.as_executable(is_executable(project.root / path));
  }
  Strings with_urls = keys_of(project.definition);
  with_urls.emplace_back(pyproject_file);
  append(with_urls, keys_of(table.files()));
  if (const auto& readme = project.spec.extension.project.readme) {
    with_urls.push_back(readme->text);
  }
  // A build writes the lock unasked, so only git can tell that the author means its pins.
  if (fs::exists(project.root / lock_file) && filter.admits(std::string(lock_file))) {
    with_urls.emplace_back(lock_file);
  }
  for (const std::string& text : filter.warnings()) {
    host.reporter.warning(text);
  }
  for (const std::string& name : with_urls) {
    require_inside_project(project.root, name);
    inputs.insert_or_assign(name, Blob(without_passwords(read_file(project.root / name))));
  }
  CoreMetadata metadata = unbuilt_wheel(project, table).metadata;
  for (const std::string& field : table.dynamic_fields()) {
    metadata.add("Dynamic", field);
  }
  inputs.insert_or_assign("PKG-INFO", Blob(metadata.text()));
  FileSet members;
  add_under(members, metadata.stem(), inputs);
  fs::path archive = folder / (metadata.stem() + ".tar.gz");
  write_archive(archive, ArchiveFormat::tar_gz, {members.begin(), members.end()});
  return archive;
}

}  // namespace kbuild
