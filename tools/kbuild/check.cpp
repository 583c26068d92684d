#include "session/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "commands.hpp"
#include "project_arguments.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  std::string python;
  bool load = false;
};

int check(const Context& context, const Arguments& arguments) {
  const ProjectArguments& project = arguments.project;
  if (!arguments.python.empty() && !arguments.load) {
    throw UsageError("--for-python has no effect without --load");
  }
  const auto [findings, built, has_project] = check_project(
      context.host,
      {.project = project.request(), .python = arguments.python, .load = arguments.load});
  const auto count = [&](Severity severity) {
    return count_of(
        static_cast<std::size_t>(std::ranges::count(findings, severity, &Finding::severity)),
        severity_name(severity));
  };
  context.print(
      {{"ok", !has_errors(findings)}, {"variants", built}, {"findings", to_json(findings)}},
      fmt::format("{}checked {}{}: {}, {}\n",
                  describe(findings, std::numeric_limits<std::size_t>::max()),
                  has_project ? "the sources and " : "", count_of(built.size(), "variant"),
                  count(Severity::error), count(Severity::warning)));
  return has_errors(findings) ? 1 : 0;
}

}  // namespace

void add_check(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command =
      root.subcommand("check", "Audit the sources and what is built, with no GPU");
  command.option("DIR", "", arguments->project.folder,
                 "A kernel's folder, or a folder of variants");
  command.flag("--load", arguments->load, "Also import each variant through the kernels client");
  command.option("--for-python", "PYTHON", arguments->python,
                 "With --load: use this interpreter, and install nothing");
  command.flag("--offline", arguments->project.offline, "Fail rather than download");
  command.runner_option();
  command.json_flag();
  command.on_run([arguments](Context& context) { return check(context, *arguments); });
}

}  // namespace kbuild
