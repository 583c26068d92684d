#include <fmt/format.h>
#include <unistd.h>

#include <iostream>
#include <ranges>

#include "build_arguments.hpp"
#include "commands.hpp"
#include "generate/render.hpp"
#include "support/resources.hpp"
#include "tree/recorded_folder.hpp"
#include "tree/variant_record.hpp"

namespace kbuild {
namespace {

constexpr const char* settings_path = ".kbuild/backend.json";

struct Arguments {
  BuildArguments build;
  std::string target;
  std::string ops_id;
  bool force = false;
  bool dry_run = false;

  void add_folders(CommandLine& command) {
    build.project.add_folder(command);
    command.option("TARGET", "", target, "The Python project's folder (default: DIR)");
  }
  fs::path target_folder() const { return target.empty() ? build.project.folder : target; }
};

Strings identity_arguments(const BuildArguments& build) {
  Strings arguments;
  if (!build.project.unique_id.empty()) {
    append(arguments, {"--unique-id", build.project.request().options.unique_id});
  }
  if (const auto git = build.given_git_state()) {
    append(arguments, {"--kernel-sha", git->commit});
    if (git->dirty) {
      arguments.emplace_back("--kernel-dirty");
    }
  }
  return arguments;
}

RecordedFolder recorded(const fs::path& target) {
  return RecordedFolder(target, fs::path(".kbuild") / written_record_file);
}

FileSet render_files(const Arguments& arguments) {
  const Project project = load_project(arguments.build.project.folder);
  const Spec& spec = project.spec;
  if (spec.framework == Framework::library) {
    throw Error("a [library] has no Python package to install", {.hint = "use `kbuild build`"});
  }
  const fs::path target = arguments.target_folder();
  const Json settings{{"kbuild", fs::read_symlink("/proc/self/exe")},
                      {"project", fs::relative(project.root, fs::absolute(target))},
                      {"package", package_folder(spec)},
                      {"module", spec.module},
                      {"version", spec.version},
                      {"arguments", identity_arguments(arguments.build)}};
  return {
      {"pyproject.toml", Blob(render("pyproject/pyproject.toml.in",
                                     {{"name", spec.name}, {"version", spec.version}}))},
      {".kbuild/kbuild_backend.py",
       Blob(std::string(resource("templates/pyproject/kbuild_backend.py")))},
      {".kbuild/zip_package.py", Blob(std::string(resource("templates/python/zip_package.py")))},
      {settings_path, Blob(to_text(settings))}};
}

int create(const Context& context, const Arguments& arguments) {
  const FileSet files = render_files(arguments);
  const fs::path target = arguments.target_folder();
  write_new_files(files, target, arguments.force, "--force");
  WrittenFiles written;
  written.add(files);
  recorded(target).record(written);
  context.print({{"path", fs::absolute(target).lexically_normal()}, {"files", keys_of(files)}},
                fmt::format("Next: pip install -e {}\n", quote_command({target})));
  return 0;
}

void confirm(const Strings& paths) {
  if (isatty(STDIN_FILENO) != 0) {
    fmt::print(stderr, "Remove what kbuild wrote of {}? [y/N] ", join(paths, ", "));
  }
  std::string answer;
  std::getline(std::cin, answer);
  if (!to_lower(trim(answer)).starts_with('y')) {
    throw Error("nothing was removed", {.hint = "answer y, or pass --force"});
  }
}

// What create-pyproject wrote, and what pip then had kbuild build.
WrittenFiles written_for_pip(const Arguments& arguments) {
  const fs::path target = arguments.target_folder();
  WrittenFiles written = recorded(target).written();
  // Release 0.1.0 kept no record. What can be written again to the byte is no loss.
  if (written == WrittenFiles{} && fs::exists(target / settings_path) &&
      !spec_files_in(arguments.build.project.folder).empty()) {
    written.add(render_files(arguments));
  }
  const fs::path built = ".kbuild/build";
  for (const fs::path& folder : folder_entries(target / built)) {
    written.add_under(built / folder.filename(),
                      written_in_variant(folder).value_or(WrittenFiles{}));
  }
  written.add_under(built, RecordedFolder(target / built).written());
  for (const fs::path& folder : {built, built.parent_path()}) {
    if (const fs::path record = folder / written_record_file;
        fs::is_regular_file(target / record)) {
      written.add(record, Digest::of_file(target / record).hex());
    }
  }
  return written;
}

int clean(const Context& context, const Arguments& arguments) {
  const fs::path target = arguments.target_folder();
  const WrittenFiles written = written_for_pip(arguments);
  Strings paths;
  for (const std::string& path : written.paths() | std::views::reverse) {
    if (written.is_unchanged(target, path)) {
      append_missing(paths, {target / *fs::path(path).begin()});
    } else if (fs::exists(target / path)) {
      context.host.reporter.warning(fmt::format(
          "{} stays, since it is not known to be as kbuild wrote it", (target / path).string()));
    }
  }
  if (!arguments.dry_run && !paths.empty()) {
    if (!arguments.force) {
      confirm(paths);
    }
    written.remove_from(target);
  }
  context.print({{"paths", paths}, {"dry_run", arguments.dry_run}},
                paths.empty() ? "" : join(paths, "\n") + '\n');
  return 0;
}

}  // namespace

void add_pyproject(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine creating =
      root.subcommand("create-pyproject", "Make the kernel installable with pip");
  arguments->add_folders(creating);
  creating.flag("-f,--force", arguments->force, "Replace files that exist");
  arguments->build.add_identity_options(creating);
  creating.json_flag();
  creating.on_run([arguments](Context& context) { return create(context, *arguments); });

  CommandLine cleaning = root.subcommand("clean-pyproject", "Remove what create-pyproject wrote");
  arguments->add_folders(cleaning);
  cleaning.flag("-d,--dry-run", arguments->dry_run, "Only name the files");
  cleaning.flag("-f,--force", arguments->force, "Do not ask");
  cleaning.option("--ops-id", "ID", arguments->ops_id,
                  "Has no effect: no file's name depends on it");
  cleaning.json_flag();
  cleaning.on_run([arguments](Context& context) { return clean(context, *arguments); });
}

}  // namespace kbuild
