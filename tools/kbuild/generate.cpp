
#include "session/generate.hpp"

#include "commands.hpp"
#include "project_arguments.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  std::string out;
  bool compile_commands = false;
};

int generate(const Context& context, const Arguments& arguments) {
  if (arguments.out.empty() && !arguments.compile_commands) {
    throw UsageError("--out is required", {.hint = "name a folder for the projects"});
  }
  const GenerateOutcome outcome = write_projects(context.host, arguments.project.request(),
                                                 arguments.out, arguments.compile_commands);
  Json result{{"projects", Json::array()}};
  std::string text;
  for (const auto& [variant, arch, path] : outcome.projects) {
    result["projects"].push_back(
        {{"variant", variant}, {"arch", arch}, {"path", fs::absolute(path)}});
    text += path.string() + '\n';
  }
  if (arguments.compile_commands) {
    result["compile_commands"] = fs::absolute(outcome.compile_commands);
    text += outcome.compile_commands.string() + '\n';
  }
  context.print(result, text);
  return 0;
}

}  // namespace

void add_generate(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command =
      root.subcommand("generate", "Write the CMake projects, per variant and per GPU architecture");
  arguments->project.add_selection(command);
  arguments->project.add_compile_options(command);
  arguments->project.add_fetch_options(command);
  command.option("-o,--out", "FOLDER", arguments->out, "Where the projects go");
  command.flag("--compile-commands", arguments->compile_commands,
               "Also write compile_commands.json for clangd: in DIR, or in --out if given");
  command.json_flag();
  command.on_run([arguments](Context& context) { return generate(context, *arguments); });
}

}  // namespace kbuild
