#include "build_arguments.hpp"
#include "commands.hpp"
#include "scale/shards.hpp"
#include "scale/timings.hpp"
#include "support/quantity.hpp"

namespace kbuild {
namespace {

int list_shards(const Context& context, const BuildArguments& arguments) {
  if (arguments.shards == 0) {
    throw UsageError("--shards is required", {.hint = "give the N of `build --shard I/N`"});
  }
  const Timings recorded = read_timings(arguments.timings);
  const PlannedBuild planned = plan_build(context.host, arguments.project.request());
  Json shards = Json::array();
  std::vector<Strings> rows{{"SHARD", "COMPILES", "ESTIMATE FOR ONE CORE"}};
  for (const Shard& shard :
       split_into_shards(estimate_compiles(planned.jobs, recorded), arguments.shards)) {
    Json compiles = Json::array();
    for (const auto& [variant, source] : shard.compiles) {
      compiles.push_back({{"variant", variant}, {"source", source}});
    }
    const double seconds = static_cast<double>(shard.milliseconds) / 1000;
    shards.push_back({{"index", shards.size() + 1}, {"seconds", seconds}, {"compiles", compiles}});
    rows.push_back(
        {std::to_string(shards.size()), std::to_string(compiles.size()), format_duration(seconds)});
  }
  context.print({{"shards", shards}}, format_table(rows));
  return 0;
}

}  // namespace

void add_list_shards(CommandLine& root) {
  const auto arguments = std::make_shared<BuildArguments>();
  CommandLine command = root.subcommand("list-shards", "Show how compiles are split into shards");
  arguments->project.add_selection(command);
  arguments->project.add_compile_options(command);
  command.count("--shards", arguments->shards, "How many there are");
  arguments->add_timings(command);
  command.json_flag();
  command.on_run([arguments](Context& context) { return list_shards(context, *arguments); });
}

}  // namespace kbuild
