#include "commands.hpp"
#include "scale.hpp"
#include "support/quantity.hpp"
#include "workspace.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  ScaleArguments scale;
};

int list_shards(const Context& context, const Arguments& arguments) {
  if (arguments.scale.shards == 0) {
    throw UsageError("--shards is required", {.hint = "give the N of `build --shard I/N`"});
  }
  Workspace workspace = open_project(context, arguments.project);
  resolve_toolchains(workspace, arguments.project);
  generate_projects(context, workspace, arguments.project);

  Json shards = Json::array();
  std::vector<Strings> rows{{"SHARD", "COMPILES", "ESTIMATE FOR ONE CORE"}};
  for (const Share& share : arguments.scale.split(workspace.jobs, arguments.scale.shards)) {
    Json compiles = Json::array();
    for (const auto& [variant, source] : share.compiles) {
      compiles.push_back({{"variant", variant}, {"source", source}});
    }
    const double seconds = static_cast<double>(share.milliseconds) / 1000;
    shards.push_back({{"index", shards.size() + 1}, {"seconds", seconds}, {"compiles", compiles}});
    rows.push_back(
        {std::to_string(shards.size()), std::to_string(compiles.size()), format_duration(seconds)});
  }
  context.print({{"shards", shards}}, format_table(rows));
  return 0;
}

}  // namespace

void add_list_shards(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command = root.subcommand("list-shards", "Show how compiles are split into shards");
  arguments->project.add_selection(command);
  arguments->project.add_compile_options(command);
  command.count("--shards", arguments->scale.shards, "How many there are");
  arguments->scale.add_timings(command);
  command.json_flag();
  command.on_run([arguments](Context& context) { return list_shards(context, *arguments); });
}

}  // namespace kbuild
