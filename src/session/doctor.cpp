#include "session/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "platform/machine.hpp"
#include "session/build.hpp"
#include "session/needed_layers.hpp"
#include "session/silent_reporter.hpp"
#include "session/source_trial.hpp"
#include "support/resources.hpp"
#include "toolchain/fetch.hpp"
#include "toolchain/lock_file.hpp"
#include "toolchain/space.hpp"

namespace kbuild {
namespace {

// A build reports a failed compile, and only then gives its outcome.
class FirstError final : public SilentReporter {
 public:
  void error(const Error& error) override {
    std::call_once(once_, [&] { first.emplace(error); });
  }

  std::optional<Error> first;

 private:
  std::once_flag once_;
};

Host with(const Host& host, ActionCache& cache, Reporter& reporter) {
  return {.store = host.store,
          .cache = cache,
          .runner = host.runner,
          .reporter = reporter,
          .stop = host.stop,
          .environment = host.environment,
          .micromamba = host.micromamba};
}

std::uint64_t download_size_of(const std::vector<LayerPtr>& layers) {
  std::uint64_t bytes = 0;
  for (const LayerPtr& layer : layers) {
    bytes += download_size(*layer);
  }
  return bytes;
}

// The project of one line, in scratch space.
struct Trial {
  TempDir folder;
  std::string variant;
  std::vector<LayerPtr> layers;
};

Trial stage_trial(const Host& host, const ProjectRequest& users) {
  Trial trial{.folder = host.store.scratch()};
  const fs::path& folder = trial.folder.path();
  write_file(folder / "build.toml", resource("templates/doctor/build.toml"));
  write_file(folder / "line.cpp", "extern \"C\" int answer() { return 42; }\n");
  if (!is_without_project(users) && fs::exists(users.folder / lock_file)) {
    write_file(folder / lock_file, read_file(users.folder / lock_file));
  }
  const ProjectRequest request{.folder = folder,
                               .selection = {.patterns = {"*"}, .platforms = {&build_machine}}};
  SilentReporter silence;
  const PinnedProject pinned =
      pin_toolchains(open_project(with(host, host.cache, silence), request), request);
  const auto cheapest = std::ranges::min_element(pinned.toolchains, {}, [&](const auto& entry) {
    const std::vector<LayerPtr> layers = entry.second.needed_layers();
    return std::pair(download_size_of(missing_layers(host, layers)), download_size_of(layers));
  });
  trial.variant = cheapest->first;
  trial.layers = cheapest->second.needed_layers();
  return trial;
}

std::vector<LayerPtr> wanted_layers(const Host& host, const ProjectRequest& request) {
  if (is_without_project(request)) {
    return catalog_layers(request);
  }
  return layers_of(pin_toolchains(open_project(host, request), request));
}

// Of the catalog's toolchains for Torch or for a GPU. Any run of `doctor` leaves one for neither.
std::size_t count_fetched_toolchains(const Host& host) {
  LayerResolver resolver;
  return static_cast<std::size_t>(
      std::ranges::count_if(builtin_catalog().targets, [&](const Target& target) {
        return (target.release.framework == Framework::torch ||
                target.compute.backend != Backend::cpu) &&
               std::ranges::all_of(
                   toolchain_of_row(target, resolver).layers,
                   [&](const LayerPtr& layer) { return host.store.has_layer(layer->digest); });
      }));
}

std::string require_obtainable(const Host& host, const std::vector<LayerPtr>& missing,
                               const ProjectRequest& request, std::chrono::seconds limit) {
  if (request.offline) {
    require_no_download(missing);
  }
  try_sources(host, missing, limit);
  const DownloadEstimate estimate = estimate_downloads(host, Mirrors(host), missing);
  // Nobody fetches the whole catalog's default set unasked.
  if (!is_without_project(request) || !selects_nothing(request)) {
    require_space(host.store, estimate.disk_bytes);
  }
  return fmt::format("{} can be fetched{}", count_of(missing.size(), "missing layer"),
                     estimate.describe());
}

}  // namespace

std::string check_toolchains(const Host& host, const ProjectRequest& request,
                             std::chrono::seconds limit) {
  std::vector<LayerPtr> layers = wanted_layers(host, request);
  const Trial trial = stage_trial(host, request);
  append(layers, trial.layers);
  const std::vector<LayerPtr> missing = missing_layers(host, layers);
  if (missing.empty()) {
    return "all are in the store";
  }
  try {
    return require_obtainable(host, missing, request, limit);
  } catch (const Error& error) {
    throw_if_stopped(host.stop);
    // A closed network has just the toolchains that were carried in, and here none is asked for.
    const bool takes_any = is_without_project(request) && selects_nothing(request) &&
                           missing_layers(host, trial.layers).empty();
    const std::size_t fetched = takes_any ? count_fetched_toolchains(host) : 0;
    if (fetched == 0) {
      throw;
    }
    host.reporter.warning(fmt::format(
        "{}; run `kbuild doctor` in a kernel's folder to learn whether that one can be built",
        error.what()));
    return fmt::format("only the {} in the store: {}", count_of(fetched, "toolchain"),
                       error.what());
  }
}

std::string check_compile(const Host& host, const ProjectRequest& request) {
  const Trial trial = stage_trial(host, request);
  const bool must_fetch = !missing_layers(host, trial.layers).empty();
  fetch_layers(host, trial.layers, request.offline);

  const Phase phase(host.reporter, "compiling one line");
  // This cache is empty, and lies on the file system of the real one.
  ScratchSpace beside(host.cache.root());
  ActionCache cache(beside.path());
  FirstError errors;
  const Host quiet = with(host, cache, errors);
  const BuildRequest build{.project = {.folder = trial.folder.path(),
                                       .selection = {.patterns = {trial.variant}},
                                       .offline = true},
                           // The store may lie in some repository.
                           .git = GitState{.dirty = true, .unknown = true},
                           .limits = {.memory = available_memory()}};
  OpenProject open = open_project(quiet, build.project);
  const fs::path record = build_record_of(host.store, open.project.root);
  const BuildOutcome outcome = build_variants(quiet, std::move(open), build);
  fs::remove(record);
  if (!outcome.succeeded) {
    throw errors.first.value_or(Error(outcome.variants.front().reason));
  }
  return fmt::format("{}built one line for {}", must_fetch ? "fetched a toolchain, and " : "",
                     trial.variant);
}

}  // namespace kbuild
