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
  std::string provider = "github";
  bool overwrite = false;
  bool only_tag_version = false;
};

int print_tag_version(const Context& context, const fs::path& folder) {
  const std::string version = tag_version(read_spec(parse_spec_file(find_spec_file(folder))));
  context.print({{"version", version}}, version + '\n');
  return 0;
}

int write_workflows(const Context& context, Arguments arguments) {
  arguments.options.provider = parse_ci_provider(arguments.provider);
  const ProjectRequest request = arguments.project.request();
  arguments.options.platforms = request.selection.platforms;
  const PinnedProject pinned = pin_toolchains(open_project(context.host, request), request);
  const Workflows workflows = render_workflows(pinned.project, pinned.catalog, arguments.options);
  write_new_files(workflows.files, workflows.root, arguments.overwrite, "--overwrite");

  Reporter& reporter = context.host.reporter;
  for (const std::string& warning : workflows.warnings) {
    reporter.warning(warning);
  }
  if (!differing_layers(pinned.locked, pinned.used).empty()) {
    reporter.warning(
        fmt::format("a release builds with --locked, so run `kbuild lock{}` and commit {}",
                    platform_options(arguments.options.platforms), lock_file));
  }
  for (const std::string& notice : workflows.notices) {
    reporter.notice(notice);
  }
  Strings paths;
  for (const std::string& path : keys_of(workflows.files)) {
    paths.push_back(workflows.root / path);
  }
  context.print({{"files", paths}}, join(paths, "\n") + '\n');
  return 0;
}

}  // namespace

void add_ci(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command = root.subcommand("ci", "Write GitHub or GitLab workflows for a kernel");
  arguments->project.add_folder(command);
  command.option("--provider", "NAME", arguments->provider, "github (default) or gitlab");
  command.ignore_case("--provider");
  command.option("--kbuild-url", "URL", arguments->options.kbuild_url,
                 "Where runners get kbuild: its tarball, or its git repository");
  command.option("--kbuild-pin", "HASH", arguments->options.kbuild_pin,
                 "That tarball's SHA-256, or the commit");
  command.repeated("--gpu-runner", "LABELS", arguments->options.gpu_runners,
                   "Also test on the runner with these labels, such as self-hosted,h100; may be "
                   "repeated");
  command.repeated("--platform", "LIST", arguments->project.platforms,
                   "Build for these CPUs, such as x86_64,aarch64 (default: as in kbuild.toml)");
  command.option("--remote-cache", "URL", arguments->options.remote_cache,
                 "Share the jobs' compiles through this S3 bucket or HTTP cache");
  command.flag("--sign", arguments->options.sign,
               "Sign releases as the workflow, in Sigstore's public log");
  command.count("--shards", arguments->options.shards, "Spread a release's compiles over N jobs");
  command.count("--timeout", arguments->options.timeout,
                "Stop a job that compiles or tests after N minutes (default: 180)");
  command.flag("--no-pages", arguments->options.no_pages,
               "Do not publish the wheels' indexes on the provider's Pages");
  command.flag("--pypi", arguments->options.pypi,
               "Send each release's wheel to PyPI, by trusted publishing");
  command.repeated("--pypi-variant", "GLOB", arguments->options.pypi_variants,
                   "The same with only these variants; may be repeated");
  command.flag("--tag-version", arguments->only_tag_version,
               "Only print the version that a release's tag must agree with");
  command.flag("--overwrite", arguments->overwrite,
               "Replace the files if they exist, but never .gitlab-ci.yml");
  command.json_flag();
  command.on_run([arguments](Context& context) {
    return arguments->only_tag_version ? print_tag_version(context, arguments->project.folder)
                                       : write_workflows(context, *arguments);
  });
}

}  // namespace kbuild
