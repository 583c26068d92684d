#include "session/compiling.hpp"

#include <fmt/format.h>

#include "exec/local_strategy.hpp"
#include "scale/timings.hpp"
#include "session/output_file.hpp"
#include "session/silent_reporter.hpp"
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

std::unique_ptr<RemoteCache> open_remote_cache(const Host& host, const RemoteCacheRequest& request,
                                               bool is_shard) {
  // All of a shard's work is lost unless it arrives.
  const std::chrono::seconds usual_patience(is_shard ? 120 : 20);
  return std::make_unique<RemoteCache>(
      open_storage(request.location, host.environment, host.reporter, host.stop),
      RemoteCache::Options{
          .read_only = request.read_only,
          .sandboxed = host.runner.is_sandbox(),
          .patience = patience_from(host.environment, patience_variable, usual_patience),
          .stop = host.stop},
      host.reporter);
}

CompileOptions as_requested(CompileOptions options, const BuildRequest& request) {
  options.limits = request.limits;
  options.dev = request.project.options.dev;
  options.keep_going = request.keep_going;
  options.keep_temps = request.project.keep_temps;
  options.whole_calls = request.plain;
  options.whole_project = request.plain;
  options.explain = request.explain;
  options.reads_cache = !request.no_cache;
  options.recorded = request.timings;
  return options;
}

}  // namespace

Json Compiled::counts() const {
  Json json{{"compiles", {{"run", compiles_run}, {"cached", compiles_cached}}},
            {"runner", or_null(runner)},
            {"speedups", Json::object()},
            {"steps", timeline.counts()},
            {"cache", {{"damaged", damaged_entries}}}};
  for (const std::string& name : speedup_name.all()) {
    json["speedups"][name] = 0;
  }
  for (const auto& [speedup, count] : speedups) {
    json["speedups"][speedup_name(speedup)] = count;
  }
  if (remote) {
    json["cache"]["remote"] = to_json(*remote);
  }
  if (slurm) {
    json["slurm"] = {{"job", slurm->job.empty() ? Json() : Json(slurm->job)},
                     {"compiles_run", slurm->compiles_run},
                     {"lost", slurm->lost}};
  }
  return json;
}

fs::path build_record_of(const Store& store, const fs::path& project_root) {
  return store.root() / "builds" / Digest::of(project_root.string()).hex();
}

Compiled compile_here(const Host& host, const PlannedBuild& planned, const BuildRequest& request,
                      CompileOptions options) {
  options = as_requested(std::move(options), request);
  const Phase phase(host.reporter, "working with the caches");
  const auto trace = json_output(host, request.trace_file, "traceEvents");
  // What --dev compiles stays on this machine, so a remote cache could only hold it up.
  const auto remote =
      request.remote_cache && !options.dev
          ? open_remote_cache(host, *request.remote_cache, request.shard.has_value())
          : nullptr;
  LocalStrategy strategy(host, {.reads_cache = options.reads_cache, .remote = remote.get()});
  Compiled compiled{
      compile_jobs(host, strategy, planned.project, planned.jobs,
                   options)};  // NOLINT(modernize-use-designated-initializers): a base has no name
  compiled.damaged_entries = host.cache.damaged();
  if (remote) {
    const Phase sending(host.reporter, "sending results to the remote cache");
    compiled.remote = remote->finish();
    throw_if_stopped(host.stop);
    host.reporter.notice(describe(*compiled.remote));
  }
  if (trace) {
    trace->write(to_text(compiled.timeline.trace()));
  }
  if (!request.timings_file.empty()) {
    record_timings(request.timings_file, compiled.timings);
  }
  if (compiled.compiles_run > 0) {
    compiled.runner = host.runner.name();
    // What must stay out of a variant, since it varies between equal builds.
    const fs::path& root = planned.project.root;
    Json record{{"project", root}, {"seconds", compiled.seconds}, {"plain", options.whole_calls}};
    record.update(compiled.counts());
    write_record(build_record_of(host.store, root), record);
  }
  return compiled;
}

std::optional<Blob> build_probe(const Host& host, const Project& project, Job job,
                                const FileSet& sources, const BuildRequest& request) {
  if (request.project.options.debug) {
    GenerateOptions optimised = request.project.options;
    optimised.debug = false;
    job.cmake = generate_project(project, job.variant, job.toolchain, optimised);
  }
  job.cmake.sources = sources;
  job.cmake.includes = std::make_shared<const IncludeGraph>(sources, job.cmake.includes.get());
  SilentReporter silence;
  const Host silent{.store = host.store,
                    .cache = host.cache,
                    .runner = host.runner,
                    .reporter = silence,
                    .stop = host.stop};
  // The unchanged sources have just been compiled.
  LocalStrategy strategy(silent, {.reads_cache = true});
  CompileOptions options = as_requested({}, request);
  options.reads_cache = true;
  return compile_jobs(silent, strategy, project, {job}, options).jobs.front().library;
}

std::vector<FinishedJob> finished_jobs(const PlannedBuild& planned, const Compiled& compiled,
                                       const std::vector<std::size_t>& jobs) {
  std::vector<FinishedJob> finished;
  finished.reserve(jobs.size());
  for (const std::size_t job : jobs) {
    finished.push_back({.job = &planned.jobs[job], .library = compiled.jobs[job].library});
  }
  return finished;
}

}  // namespace kbuild
