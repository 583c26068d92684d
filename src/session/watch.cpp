#include "session/watch.hpp"

#include <fmt/format.h>

#include <future>

#include "session/build.hpp"
#include "session/cache_limit.hpp"
#include "session/dev_request.hpp"
#include "session/saves.hpp"
#include "session/test_run.hpp"
#include "support/foreground_job.hpp"

namespace kbuild {
namespace {

using namespace std::chrono_literals;
using During = Saves::During;

// A build on a thread of its own, which is stopped with this object.
class BackgroundBuild {
 public:
  BackgroundBuild(const Host& host, const OpenProject& open, const BuildRequest& request)
      : result_(std::async(std::launch::async, [this, &host, &open, &request] {
          return build(host, open, request, stop_.get_token());
        })) {}
  BackgroundBuild(BackgroundBuild&&) = delete;
  ~BackgroundBuild() { stop_.request_stop(); }

  bool has_ended() const { return result_.wait_for(0s) == std::future_status::ready; }
  bool succeeded() { return result_.get(); }

 private:
  // A cache holds on to every file that it hands out, so each build gets its own view of it.
  static bool build(const Host& outer, const OpenProject& open, const BuildRequest& request,
                    const std::stop_token& stop) {
    ActionCache cache(outer.cache.root().parent_path());
    const Host host{.store = outer.store,
                    .cache = cache,
                    .runner = outer.runner,
                    .reporter = outer.reporter,
                    .stop = stop,
                    .environment = outer.environment,
                    .micromamba = outer.micromamba};
    bool succeeded = false;
    try {
      succeeded = build_variants(host, open, request).succeeded;
    } catch (...) {
      trim_cache(host);
      throw;
    }
    trim_cache(host);
    return succeeded;
  }

  std::stop_source stop_;
  std::future<bool> result_;  // Waits for the thread when it is destroyed.
};

std::string describe_saves(const Strings& paths) {
  return paths.size() == 1 ? paths.front() + " changed"
                           : fmt::format("{} and {} changed", paths.front(),
                                         count_of(paths.size() - 1, "other file"));
}

class Watch {
 public:
  Watch(const Host& host, const WatchRequest& request)
      : host_(host),
        request_(request),
        saves_({.root = fs::canonical(request.build.project.folder),
                .out = fs::weakly_canonical(fs::absolute(request.build.out_folder())),
                .ignored = request.ignored},
               !request.command.empty(), host.reporter, host.stop) {}

  [[noreturn]] void run() {
    for (bool is_first = true;; is_first = false) {
      const Strings saved = run_round(is_first);
      say(describe_saves(saved));
    }
  }

 private:
  void say(const std::string& text) const { host_.reporter.notice("watch: " + text); }

  // Each of these gives the saves that ended it.

  Strings run_round(bool is_first) {
    try {
      return build_and_run();
    } catch (const UsageError& error) {
      // Later it comes from an edit, which another can undo.
      if (is_first) {
        throw;
      }
      host_.reporter.error(error);
    } catch (const Error& error) {
      throw_if_stopped(host_.stop);
      host_.reporter.error(error);
    } catch (const fs::filesystem_error& error) {
      host_.reporter.error(error_of(error));
    }
    return rest("the build failed");
  }

  Strings build_and_run() {
    saves_.begin(During::loading);
    ProjectRequest project = request_.build.project;
    project.untracked = Untracked::take;
    OpenProject open = open_project(host_, project);
    if (Strings saved = saves_.look(); !saved.empty()) {
      return saved;
    }
    saves_.begin(During::build);
    BackgroundBuild build(host_, open, request_.build);
    for (bool has_ended = false; !has_ended;) {
      has_ended = build.has_ended();
      if (Strings saved = has_ended ? saves_.look() : saves_.wait(); !saved.empty()) {
        say("dropping the outdated build");
        return saved;
      }
    }
    if (!build.succeeded()) {
      return rest("the build failed");
    }
    return request_.command.empty() ? rest("the build is done") : run_command(std::move(open));
  }

  Strings run_command(OpenProject open) {
    const BuildRequest& build = request_.build;
    keep_most_runnable(open.selected, build.project.selection.archs);
    const std::string& variant = open.selected.variants.front().name;
    const fs::path out = fs::absolute(build.out_folder()).lexically_normal();
    const TempDir links = host_.store.scratch();
    Environment environment = environment_with_variant(host_, open, out / variant, links.path());
    environment["KBUILD_OUT"] = out;
    environment["KBUILD_VARIANT_PATH"] = out / variant;
    Strings argv{"/usr/bin/env", "--"};
    append(argv, request_.command);

    say(fmt::format("running {} with {}", quote_command(request_.command), variant));
    saves_.begin(During::command);
    ForegroundJob job(std::move(argv), std::move(environment));
    std::optional<int> status;
    Strings saved;
    while (!status && saved.empty()) {
      status = job.status();
      saved = status ? saves_.look() : saves_.wait();
    }
    if (!saved.empty()) {
      return saved;
    }
    return rest(status == 0 ? "the command succeeded"
                            : fmt::format("the command failed with status {}", *status));
  }

  Strings rest(const std::string& result) {
    say(result + "; waiting for a save");
    saves_.begin(During::rest);
    Strings saved;
    while (saved.empty()) {
      saved = saves_.wait();
    }
    return saved;
  }

  const Host& host_;
  const WatchRequest& request_;
  Saves saves_;
};

}  // namespace

void watch_project(const Host& host, const WatchRequest& request) {
  // Without a spec, it is more likely the wrong folder than an edit in progress.
  find_spec_file(request.build.project.folder);
  Watch(host, request).run();
}

}  // namespace kbuild
