#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <span>

#include "commands.hpp"
#include "context.hpp"
#include "display.hpp"
#include "event_stream.hpp"
#include "sandbox/runners.hpp"
#include "session/cache_limit.hpp"
#include "signals.hpp"
#include "store/cache_upkeep.hpp"
#include "store/store_place.hpp"
#include "store/write_failure.hpp"
#include "support/home_folder.hpp"

namespace kbuild {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

void add_commands(CommandLine& root) {
  for (const auto add : {add_init,          add_build,         add_watch,       add_test,
                         add_check,         add_verify,        add_inspect,     add_diff,
                         add_package,       add_sign,          add_upload,      add_ci,
                         add_list_variants, add_list_shards,   add_generate,    add_lock,
                         add_shell,         add_toolchain,     add_store,       add_doctor,
                         add_update_build,  add_draft_binding, add_pyproject,   add_single_checks,
                         add_hash,          add_fill_card,     add_completions, add_python_call}) {
    add(root);
  }
}

Json to_json(const Error& error) {
  Json fields{{"message", error.what()}};
  const auto& [where, detail, hint] = error.parts();
  if (where) {
    fields.update(
        {{"file", where->source->path}, {"line", where->line}, {"column", where->column}});
  }
  if (!detail.empty()) {
    fields["detail"] = detail;
  }
  if (!hint.empty()) {
    fields["hint"] = hint;
  }
  return {{"error", fields}};
}

RunnerKind chosen_runner(const CommandLine::Invocation& invocation,
                         const Environment& environment) {
  const std::string name =
      to_lower(invocation.runner.empty() ? variable(environment, "KBUILD_RUNNER").value_or("auto")
                                         : invocation.runner);
  const auto kind = runner_name.parse(name == "bwrap" ? "bubblewrap" : name);
  if (!kind) {
    throw UsageError(fmt::format("unknown runner '{}'", name),
                     {.hint = suggest(name, runner_name.all())});
  }
  return *kind;
}

int run_command(const CommandLine::Invocation& invocation, const Environment& given,
                Display& display, const std::stop_token& stop) {
  const Environment environment = with_usable_store(given, display);
  const StorePaths paths = StorePaths::from(environment);
  display.advise_on(paths, environment.contains("KBUILD_SHARD_INDEX"));
  Store store(paths);
  // The host's bwrap comes first, since it may have an AppArmor profile that the bundled one lacks.
  const auto bwraps = helper_candidates(environment, "bwrap");
  const auto supervisors = helper_candidates(environment, "kbuild-supervisor");
  const RunnerKind kind = chosen_runner(invocation, environment);
  const auto runner = make_runner(
      kind, {.store = store,
             .reporter = display,
             .environment = environment,
             .bwrap = bwraps.empty() ? fs::path() : bwraps.back(),
             .supervisor = supervisors.empty() ? fs::path() : supervisors.back(),
             .bundled_supervisor = supervisors.empty() ? fs::path() : supervisors.front()});
  ActionCache cache(runner->is_sandbox() ? paths.cache : paths.unsandboxed_cache());
  cache_size_limit(environment);  // A bad value fails before any work.
  const auto micromambas = helper_candidates(environment, "micromamba");
  Context context{.host = {.store = store,
                           .cache = cache,
                           .runner = *runner,
                           .reporter = display,
                           .stop = stop,
                           .environment = environment,
                           .micromamba = micromambas.empty() ? std::nullopt
                                                             : std::optional(micromambas.front())},
                  .paths = paths,
                  .chosen_runner = runner_name(kind),
                  .json = invocation.json};
  const int status = invocation.handler(context);
  trim_cache(context.host);
  return status;
}

int run(Strings arguments) {
  become_ordinary_process();
  const SignalWatcher signals;
  Environment environment = current_environment();
  // Without it, micromamba aborts for a user who has no name.
  environment["HOME"] = home_folder(environment);
  const Redactor redact(environment, arguments);
  Display display(
      isatty(STDERR_FILENO) != 0 && variable(environment, "TERM").value_or("dumb") != "dumb",
      redact);
  // A usage error comes before any parsed option.
  bool json = contains(arguments, "--json");
  const bool is_python_call = !arguments.empty() && arguments.front() == "python-call";
  const auto report = [&](const Error& error, int status) {
    display.error(error);
    if (json) {
      fmt::print("{}", to_text(with_strings(to_json(display.with_advice(error)), redact)));
    }
    return status;
  };
  try {
    CommandLine root("kbuild", "Builds GPU kernels for PyTorch, reproducibly.");
    add_commands(root);
    const auto invocation = root.parse(std::move(arguments));
    if (!invocation) {
      return 0;
    }
    json = invocation->json;
    const int status = run_command(*invocation, environment, display, signals.stop_token());
    if (std::fflush(stdout) != 0) {
      throw errno_error("cannot write the result");
    }
    return status;
  } catch (const Interrupted& error) {
    return report(error, 128 + signals.received());
  } catch (const UsageError& error) {
    // A Python that ignores SIGCHLD never learns the status.
    if (is_python_call) {
      EventStream(environment).error(error);
    }
    return report(error, usage_status);
  } catch (const Error& error) {
    return report(error, failure_status);
  } catch (const fs::filesystem_error& error) {
    return report(error_of(error), failure_status);
  } catch (const std::exception& error) {
    return report(Error(error.what(), {.hint = "this is a fault in kbuild; please report it"}),
                  failure_status);
  }
}

}  // namespace
}  // namespace kbuild

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to report a failure gets this far
int main(int argc, char** argv) {
  const std::span arguments(argv, static_cast<std::size_t>(argc));
  return kbuild::run({arguments.begin() + 1, arguments.end()});
}
