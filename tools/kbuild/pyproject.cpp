#include "session/pyproject.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <iostream>
#include <ranges>

#include "build_arguments.hpp"
#include "commands.hpp"

namespace kbuild {
namespace {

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
  PyprojectRequest request() const {
    return {.project = build.project.folder,
            .target = target.empty() ? build.project.folder : target,
            .unique_id = build.project.request().options.unique_id,
            .git = build.given_git_state()};
  }
};

int create(const Context& context, const Arguments& arguments) {
  const fs::path target = arguments.request().target;
  const FileSet files = create_pyproject(arguments.request(), arguments.force);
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

int clean(const Context& context, const Arguments& arguments) {
  const fs::path target = arguments.request().target;
  const WrittenFiles written = written_for_pip(arguments.request());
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
