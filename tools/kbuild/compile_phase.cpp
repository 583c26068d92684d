#include "compile_phase.hpp"

#include <fmt/format.h>

#include "output_file.hpp"
#include "scale/timings.hpp"
#include "store/record.hpp"

namespace kbuild {
namespace {

Json to_json(const RemoteCounts& counts) {
  return {{"hits", counts.hits},       {"misses", counts.misses},
          {"damaged", counts.damaged}, {"unreachable", counts.unreachable},
          {"uploads", counts.uploads}, {"failed_uploads", counts.failed_uploads}};
}

std::string describe(const RemoteCounts& counts) {
  const auto faults = [](std::size_t count, std::string_view word) {
    return count == 0 ? "" : fmt::format(" ({} {})", count, word);
  };
  return fmt::format("remote cache: {} found, {} missed{}{}, {} sent{}", counts.hits, counts.misses,
                     faults(counts.damaged, "damaged"), faults(counts.unreachable, "unreachable"),
                     counts.uploads, faults(counts.failed_uploads, "failed"));
}

}  // namespace

Compiled compile_workspace(const Context& context, const Workspace& workspace,
                           const BuildArguments& arguments, RemoteCache* remote,
                           BuildOptions scope) {
  const Host& host = context.host;
  BuildOptions options = std::move(scope);
  options.keep_going = arguments.keep_going;
  options.keep_temps = arguments.project.keep_temps;
  // The steps of a split compile pass files that name fixed paths.
  options.plain = arguments.plain || !host.runner.is_sandbox();
  options.explain = arguments.explain;
  options.history_folder = context.cache.root() / "history";
  const auto trace = json_output(host, arguments.trace, "traceEvents");
  Executor executor(host, context.cache, !arguments.no_cache, arguments.limits(), remote);
  Compiled compiled{.result = run_jobs(host, executor, workspace.project, workspace.jobs, options)};
  const BuildResult& result = compiled.result;

  const Timeline& timeline = executor.timeline();
  compiled.counts = {
      {"compiles", {{"run", result.compiles_run}, {"cached", result.compiles_cached}}},
      {"runner", result.compiles_run > 0 ? Json(host.runner.name()) : Json()},
      {"speedups", result.speedups},
      {"steps", timeline.counts()},
      {"cache", {{"damaged", context.cache.damaged()}}}};
  if (remote != nullptr) {
    compiled.remote = remote->finish();
    throw_if_stopped(host.stop);
    compiled.counts["cache"]["remote"] = to_json(compiled.remote);
    host.reporter.notice(describe(compiled.remote));
  }
  if (trace) {
    trace->write(to_text(timeline.trace()));
  }
  if (!arguments.scale.timings_out.empty()) {
    record_timings(arguments.scale.timings_out, result.timings);
  }
  if (result.compiles_run > 0) {
    // What must stay out of a variant, since it varies between equal builds.
    Json record{
        {"project", workspace.project.root}, {"seconds", timeline.now()}, {"plain", options.plain}};
    record.update(compiled.counts);
    write_record(host.store.root() / "builds" / Digest::of(workspace.project.root.string()).hex(),
                 record);
  }
  return compiled;
}

}  // namespace kbuild
