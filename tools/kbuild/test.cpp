#include <fmt/format.h>

#include <algorithm>

#include "audit/built_tree.hpp"
#include "build.hpp"
#include "commands.hpp"
#include "release/staleness.hpp"
#include "support/resources.hpp"
#include "testing/python_environment.hpp"
#include "tree/metadata.hpp"
#include "tree/zip_layout.hpp"

namespace kbuild {
namespace {

constexpr const char* capture_plugin = "kbuild_graph_capture";

struct Arguments {
  BuildArguments build;
  Strings passed_on;
  bool current_env = false;
  bool graph_capture = false;
};

// The local GPU's if there is one, else the CPU's, else any: its tests may run without a device.
void keep_most_runnable(Plan& plan) {
  if (plan.variants.empty()) {
    throw Error("there is no variant to test", {.hint = "see `kbuild list-variants --all`"});
  }
  plan.variants = {*std::ranges::max_element(plan.variants, {}, [](const Variant& variant) {
    return std::tuple(variant.backend == local_backend(), variant.backend == Backend::cpu,
                      !variant.is_compiled());
  })};
}

// Tests reach the kernel by its repository's name, or by importing its module.
Environment environment_for(const Context& context, const Workspace& workspace,
                            const fs::path& built, const fs::path& python, const fs::path& links) {
  const Spec& spec = workspace.project.spec;
  // Both variables are lists split at ':', which the project's path may hold.
  const fs::path package = links / spec.module;
  const FileSet added = importable({}, read_metadata(built));
  if (added.empty()) {
    fs::create_symlink(fs::absolute(built), package);
  } else {
    write_files(added, package);
    for (const fs::path& entry : folder_entries(fs::absolute(built))) {
      fs::create_symlink(entry, package / entry.filename());
    }
  }
  Environment environment = context.host.environment;
  const auto prepend = [&](const std::string& name, const std::string& value) {
    const auto old = variable(environment, name);
    environment[name] = old ? value + ":" + *old : value;
  };
  prepend("PATH", python.parent_path());
  prepend("PYTHONPATH", links);
  if (spec.hub_repo_id) {
    prepend("LOCAL_KERNELS", fmt::format("{}={}", *spec.hub_repo_id, package.string()));
  }
  const std::string plugin = fmt::format("{}.py", capture_plugin);
  write_file(links / plugin, resource("templates/python/" + plugin));
  environment["KBUILD_OPS_ID"] = read_metadata(built).at("id");
  environment["PYTHONDONTWRITEBYTECODE"] = "1";
  if (workspace.plan.variants.front().backend == Backend::cpu) {
    environment["CUDA_VISIBLE_DEVICES"] = "";
  }
  return environment;
}

int run_in_test_environment(const Context& context, Arguments arguments,
                            const std::function<Strings(const fs::path& python)>& command) {
  ProjectArguments& selection = arguments.build.project;
  selection.quick = true;
  if (arguments.current_env && selection.for_python.empty()) {
    selection.for_python = "python3";
  }
  Workspace workspace = open_project(context, selection);
  keep_most_runnable(workspace.plan);
  const Variant variant = workspace.plan.variants.front();
  const fs::path built = arguments.build.out_folder() / variant.name;
  if (!arguments.current_env && !build_workspace(context, workspace, arguments.build).succeeded) {
    return 1;
  }
  if (!fs::exists(built / metadata_file)) {
    throw Error(fmt::format("{} has not been built", built.string()),
                {.hint = fmt::format("run `kbuild build --variant {}` first", variant.name)});
  }
  if (arguments.current_env) {
    report_findings(check_staleness(selection.folder, {built}), context.host.reporter);
  }
  const fs::path python = selection.for_python.empty()
                              ? test_environment(context.host, workspace.project, variant,
                                                 workspace.catalog, selection.offline)
                              : find_python(context, selection.for_python);
  const TempDir links = context.host.store.scratch();
  context.host.reporter.notice("testing " + built.string());
  const Command process{
      .argv = command(python),
      .environment = environment_for(context, workspace, built, python, links.path()),
      .interactive = true};
  fs::current_path(workspace.project.root);
  return run_process(process, context.host.stop).status;
}

int test(const Context& context, const Arguments& arguments) {
  // Said before Torch is installed. With the user's own Torch, the plugin asks that.
  if (arguments.graph_capture && !arguments.current_env &&
      arguments.build.project.for_python.empty() && local_backend() == Backend::cpu) {
    throw Error("--graph-capture needs a GPU, and this machine has none",
                {.hint = "build here, then run this with --current-env on a machine that has one"});
  }
  const int status = run_in_test_environment(context, arguments, [&](const fs::path& python) {
    Strings argv{python, "-m", "pytest", "-ra", "-p", "no:cacheprovider", "-o", "testpaths=tests"};
    if (arguments.graph_capture) {
      append(argv, {"-p", capture_plugin});
    }
    append(argv, arguments.passed_on);
    return argv;
  });
  return status == 0 ? 0 : 1;
}

int testshell(const Context& context, const Arguments& arguments) {
  return run_in_test_environment(context, arguments, [&](const fs::path& /*python*/) {
    Strings argv{"/usr/bin/env"};
    append(argv, arguments.passed_on.empty()
                     ? Strings{variable(context.host.environment, "SHELL").value_or("sh")}
                     : arguments.passed_on);
    return argv;
  });
}

std::shared_ptr<Arguments> add_options(CommandLine& command, const std::string& footer,
                                       int (*run)(const Context&, const Arguments&)) {
  auto arguments = std::make_shared<Arguments>();
  arguments->build.add_to(command);
  command.flag(
      "--current-env", arguments->current_env,
      "Use the python3 on PATH and the variant already built for it; fetch and build nothing");
  command.passed_on(arguments->passed_on, footer);
  command.on_run([arguments, run](Context& context) { return run(context, *arguments); });
  return arguments;
}

}  // namespace

void add_test(CommandLine& root) {
  CommandLine command =
      root.subcommand("test", "Build the variant for this machine and run its pytest suite");
  const auto arguments = add_options(command, "Arguments after -- go to pytest.", test);
  command.flag("--graph-capture", arguments->graph_capture,
               "Also replay the tests' operator calls from GPU graphs, and compare");
  CommandLine shell =
      root.subcommand("testshell", "Open a shell in the environment that test uses");
  add_options(shell, "A command after -- is run in place of the shell.", testshell);
}

}  // namespace kbuild
