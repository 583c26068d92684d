#include <fmt/format.h>

#include "compile_phase.hpp"

namespace kbuild {
namespace {

std::pair<std::size_t, std::size_t> parse_shard(const std::string& text) {
  const Strings numbers = match(text, "([0-9]{1,4})/([0-9]{1,4})").value_or(Strings{"0", "0"});
  const std::size_t index = std::stoul(numbers[0]);
  const std::size_t count = std::stoul(numbers[1]);
  if (index == 0 || index > count || count > CommandLine::largest_count) {
    throw UsageError(fmt::format("--shard cannot be '{}'", text),
                     {.hint = fmt::format("write I/N, with I from 1 to N and N up to {}, like 1/4",
                                          CommandLine::largest_count)});
  }
  return {index, count};
}

}  // namespace

BuildReport build_shard(const Context& context, const BuildArguments& arguments,
                        const std::string& shard) {
  const auto [index, count] = parse_shard(shard);
  arguments.scale.validate(context.host.environment, true);
  static_cast<void>(arguments.limits());
  Workspace workspace = open_project(context, arguments.project);
  resolve_toolchains(workspace, arguments.project);
  generate_projects(context, workspace, arguments.project);

  const CompileNames share = arguments.scale.split(workspace.jobs, count)[index - 1].compiles;
  // Their toolchains need not be fetched.
  std::erase_if(workspace.jobs, [&](const Job& job) {
    return !std::ranges::contains(share, job.variant.name, &CompileName::variant);
  });
  fetch_toolchains(context, workspace, arguments.project);
  const Compiled compiled =
      compile_workspace(context, workspace, arguments,
                        arguments.scale.open_cache(context.host).get(), {.only = share});

  const BuildResult& result = compiled.result;
  Json variants = Json::array();
  for (std::size_t i = 0; i < result.jobs.size(); ++i) {
    const Variant& variant = workspace.jobs[i].variant;
    const auto& failure = result.jobs[i].failure;
    variants.push_back(
        variant_entry(variant.name, variant.backend, failure ? "failed" : "skipped"));
    variants.back()["reason"] = failure.value_or("a shard only compiles");
  }
  if (compiled.remote.failed_uploads > 0) {
    context.host.reporter.warning(
        "not all of this shard's results are in the remote cache; the "
        "build that assembles will compile the rest");
  }
  BuildReport report{
      .succeeded = std::ranges::all_of(result.jobs, &JobResult::finished) &&
                   compiled.remote.failed_uploads == 0,
      .json = {{"variants", variants},
               {"shard", {{"index", index}, {"count", count}, {"assigned", share.size()}}}},
      .text = fmt::format("shard {}/{}: {} run, {} cached\n", index, count,
                          count_of(result.compiles_run, "compile"), result.compiles_cached)};
  report.json.update(compiled.counts);
  return report;
}

}  // namespace kbuild
