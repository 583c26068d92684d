#include <fmt/format.h>

#include <algorithm>

#include "commands.hpp"
#include "generate/scaffold.hpp"
#include "project_arguments.hpp"
#include "session/from_setup.hpp"
#include "session/output_file.hpp"

namespace kbuild {
namespace {

struct Arguments {
  std::string folder;
  std::string repository;
  std::string license;
  Strings backends;
  std::string script;
  Strings variables;
  Strings pythons;
  std::size_t seconds = 0;
  bool overwrite = false;
};

Scaffold describe(const Arguments& arguments) {
  std::string repository = arguments.repository;
  if (repository.empty()) {
    repository =
        fs::absolute(fs::path(arguments.folder) / "").lexically_normal().parent_path().filename();
  }
  const std::size_t slash = repository.find('/');
  Scaffold scaffold{
      .owner = slash == std::string::npos ? "your-name" : repository.substr(0, slash),
      .name = replace_all(to_lower(repository.substr(slash + 1)), "_", "-"),
      .license = arguments.license.empty() ? "Apache-2.0" : arguments.license,
      .backends = parse_backends(arguments.backends == Strings{"all"} ? backend_name.all()
                                                                      : arguments.backends)};
  if (!match(scaffold.name, kernel_name_pattern) ||
      !match(scaffold.owner, "[A-Za-z0-9][-A-Za-z0-9_.]*")) {
    throw UsageError(fmt::format("'{}' cannot name a kernel", repository),
                     {.hint = "give --name OWNER/NAME, with letters, digits and dashes"});
  }
  if (scaffold.backends.empty()) {
    scaffold.backends = {Backend::cuda};
  }
  std::ranges::sort(scaffold.backends);
  return scaffold;
}

int init_from(const Context& context, const Arguments& arguments) {
  const FromSetupOutcome outcome = init_from_setup(
      context.host,
      {.script = arguments.script,
       .folder = arguments.folder,
       .variables = arguments.variables,
       .seconds = arguments.seconds > 0 ? arguments.seconds : SetupScript{}.seconds,
       .backends = parse_backends(arguments.backends == Strings{"all"} ? Strings{"cpu,cuda,rocm"}
                                                                       : arguments.backends),
       .choices = {.name = arguments.repository.substr(arguments.repository.find('/') + 1),
                   .license = arguments.license,
                   .pythons = split(join(arguments.pythons, ","), ",; ")},
       .overwrite = arguments.overwrite});
  Json gaps = Json::array();
  std::string text = fmt::format("Wrote {} for {}: {}.\n",
                                 (outcome.folder / "build.toml").lexically_normal().string(),
                                 outcome.spec.name, join(outcome.backends, ", "));
  text += outcome.spec.gaps.empty() ? "" : "Not carried over:\n";
  for (const auto& [what, remedy] : outcome.spec.gaps) {
    gaps.push_back({{"what", what}, {"remedy", remedy}});
    text += fmt::format("  - {}\n    {}\n", what, remedy);
  }
  if (!outcome.variables.empty()) {
    text += fmt::format("setup.py reads these variables, which --env can set: {}\n",
                        join(outcome.variables, ", "));
  }
  text +=
      fmt::format("Next:\n  kbuild build {0} --quick\n  kbuild package {0} --out dist --wheels\n",
                  quote_command({outcome.folder}));
  context.print({{"path", fs::absolute(outcome.folder).lexically_normal()},
                 {"files", keys_of(outcome.spec.files)},
                 {"backends", outcome.backends},
                 {"not_carried_over", gaps},
                 {"variables", outcome.variables}},
                text);
  return 0;
}

int init(const Context& context, Arguments arguments) {
  if (!arguments.script.empty()) {
    return init_from(context, arguments);
  }
  if (!arguments.variables.empty() || !arguments.pythons.empty() || arguments.seconds > 0) {
    throw UsageError("--env, --python and --timeout go with --from");
  }
  arguments.folder = arguments.folder.empty() ? "." : arguments.folder;
  const Scaffold scaffold = describe(arguments);
  const fs::path folder = arguments.folder;
  if (const Strings specs = spec_files_in(folder);
      !specs.empty() && specs != Strings{"build.toml"}) {
    throw Error(fmt::format("{} has {} already", folder.string(), specs.back()),
                {.hint = "remove it, or choose another folder"});
  }
  FileSet files = generate_scaffold(scaffold);
  // A fresh repository often has one already.
  if (fs::exists(folder / ".gitignore")) {
    files.erase(".gitignore");
  }
  write_new_files(files, folder, arguments.overwrite, "--overwrite");
  for (const Backend backend : scaffold.backends) {
    if (!is_compiled_backend(backend)) {
      context.host.reporter.notice(
          fmt::format("kbuild compiles nothing for {}, so that variant falls back to Python",
                      backend_name(backend)));
    }
  }
  context.print({{"path", fs::absolute(folder).lexically_normal()}, {"files", keys_of(files)}},
                fmt::format("Created {0}. Next:\n  kbuild build {1} --quick\n  kbuild test {1}\n",
                            scaffold.name, quote_command({arguments.folder})));
  return 0;
}

}  // namespace

void add_init(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command =
      root.subcommand("init", "Start a kernel, or write the spec of a setup.py's project");
  command.option("PATH", "", arguments->folder,
                 "The new kernel's folder (default: the current one)");
  command.option("--name", "OWNER/NAME", arguments->repository,
                 "Its repository on the Hub (default: after the folder)");
  command.option("--license", "ID", arguments->license, "Its licence (default: Apache-2.0)");
  command.list("--backends", "BACKEND", arguments->backends, "One or more, or all (default: cuda)");
  command.ignore_case("--backends");
  command.option("--from", "SETUP.PY", arguments->script,
                 "Write the spec of what this builds, with its name, licence and backends");
  command.repeated("--env", "NAME=VALUE", arguments->variables,
                   "A variable for setup.py; may be repeated");
  command.repeated("--python", "LIST", arguments->pythons,
                   "The Pythons to build for (default: all that the project allows)");
  command.count("--timeout", arguments->seconds,
                "Seconds that a run of setup.py may take (default: 60)");
  command.runner_option();
  command.flag("--overwrite", arguments->overwrite, "Replace files that exist");
  command.json_flag();
  command.on_run([arguments](Context& context) { return init(context, *arguments); });
}

}  // namespace kbuild
