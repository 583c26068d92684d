#include <fmt/format.h>

#include "commands.hpp"
#include "project_arguments.hpp"
#include "release/workflows.hpp"
#include "session/output_file.hpp"
#include "toolchain/lock_file.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  WorkflowOptions options;
  bool overwrite = false;
};

int write_workflows(const Context& context, const Arguments& arguments) {
  const ProjectRequest request = arguments.project.request();
  const PinnedProject pinned = pin_toolchains(open_project(context.host, request), request);
  const FileSet files = render_workflows(pinned.project, arguments.options);
  const fs::path root = repository_root(pinned.project);
  write_new_files(files, root, arguments.overwrite, "--overwrite");

  Reporter& reporter = context.host.reporter;
  if (arguments.options.kbuild_url.empty()) {
    reporter.warning(
        "the workflows need the repository variables KBUILD_URL and KBUILD_PIN; --kbuild-url and "
        "--kbuild-pin write those into the files instead");
  }
  if (!differing_layers(pinned.locked, pinned.used).empty()) {
    reporter.warning(fmt::format(
        "a release builds with --locked, so run `kbuild lock` and commit {}", lock_file));
  }
  reporter.notice(pinned.project.spec.hub_repo_id
                      ? "a release uploads with the repository secret HF_TOKEN"
                      : "a release is packaged but not uploaded, since the spec has no repo-id");
  Strings paths;
  for (const std::string& path : keys_of(files)) {
    paths.push_back(root / path);
  }
  context.print({{"files", paths}}, join(paths, "\n") + '\n');
  return 0;
}

}  // namespace

void add_ci(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command = root.subcommand("ci", "Write GitHub Actions workflows for a kernel");
  arguments->project.add_folder(command);
  command.option("--kbuild-url", "URL", arguments->options.kbuild_url,
                 "Where runners get kbuild: its tarball, or its git repository");
  command.option("--kbuild-pin", "HASH", arguments->options.kbuild_pin,
                 "That tarball's SHA-256, or the commit");
  command.flag("--sign", arguments->options.sign,
               "Sign releases as the workflow, in Sigstore's public log");
  command.count("--shards", arguments->options.shards, "Spread a release's compiles over N jobs");
  command.flag("--overwrite", arguments->overwrite, "Replace the files if they exist");
  command.json_flag();
  command.on_run([arguments](Context& context) { return write_workflows(context, *arguments); });
}

}  // namespace kbuild
