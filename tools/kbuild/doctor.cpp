#include "session/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "commands.hpp"
#include "project_arguments.hpp"
#include "store/write_failure.hpp"
#include "support/redactor.hpp"
#include "support/version.hpp"

namespace kbuild {
namespace {

constexpr std::uint64_t space_for_a_build = 100'000'000;
constexpr std::uint64_t space_for_first_toolchains = 4'000'000'000;

std::string check_sandbox(const Context& context) {
  context.host.runner.require_usable();
  Runner& runner = context.host.runner;
  if (!runner.is_sandbox()) {
    return "none is used, so a command can read and write this host";
  }
  const std::string lack = runner.shortfall();
  return fmt::format(
      "{} works{}", runner.name(),
      lack.empty() ? ": no file of the host, no network, no other process" : ", but " + lack);
}

std::string check_micromamba(const Context& context) {
  const Host& host = context.host;
  const std::string hint = "put micromamba 2.9 or newer on PATH, or use tools/run";
  if (!host.micromamba) {
    throw Error("micromamba is not installed", {.hint = hint});
  }
  const Command query{.argv = {*host.micromamba, "--version"}, .environment = host.environment};
  const std::string output(trim(run_process(query, host.stop).output));
  if (Version::parse(output).value_or(Version(0, 0)) < Version(2, 9)) {
    throw Error(fmt::format("{} reports the version '{}'", host.micromamba->string(), output),
                {.hint = hint});
  }
  return fmt::format("{} at {}", output, host.micromamba->string());
}

std::string check_folder(const fs::path& folder, std::uint64_t needed,
                         const std::string& variable) {
  const std::string hint = fmt::format("make room, or set {} to another folder", variable);
  try {
    const TempDir probe(folder, ".doctor-");
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("cannot write in {}: {}", folder.string(), error.code().message()),
                {.hint = hint});
  }
  const std::uint64_t free = fs::space(folder).available;
  if (free < needed) {
    throw Error(fmt::format("{} has {} free, and a build needs about {}", folder.string(),
                            format_bytes(free), format_bytes(needed)),
                {.hint = hint});
  }
  return fmt::format("{}, {} free", folder.string(), format_bytes(free));
}

std::string check_store(const Context& context) {
  std::error_code absent;
  const bool is_new = fs::is_empty(context.host.store.root() / "layers", absent) || absent;
  return check_folder(context.paths.home, is_new ? space_for_first_toolchains : space_for_a_build,
                      "KBUILD_HOME");
}

std::string check_cache(const Context& context) {
  return check_folder(context.paths.cache, space_for_a_build, "KBUILD_CACHE_DIR");
}

struct Check {
  std::string name;
  Strings needs;  // Earlier checks, without which its result would say nothing.
  std::function<std::string(const Context&)> run;
};

class Report {
 public:
  void run(const Check& check, const Context& context) {
    Strings unmet = check.needs;
    std::erase_if(unmet, [&](const std::string& name) { return contains(passed_, name); });
    if (!unmet.empty()) {
      not_run_.push_back({{"name", check.name}, {"needs", unmet}});
      rows_.push_back({"not run", check.name, "it needs: " + join(unmet, ", ")});
      return;
    }
    try {
      const std::string detail = check.run(context);
      passed_.push_back(check.name);
      checks_.push_back({{"name", check.name}, {"ok", true}, {"detail", detail}});
      rows_.push_back({"ok", check.name, detail});
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      add_failure(check, error, context);
    } catch (const fs::filesystem_error& error) {
      add_failure(check, error_of(error), context);
    }
  }

  bool is_healthy() const { return passed_.size() == checks_.size(); }

  void print(const Context& context) const {
    context.print({{"ok", is_healthy()}, {"checks", checks_}, {"not_run", not_run_}},
                  format_table(rows_));
  }

 private:
  void add_failure(const Check& check, const Error& cause, const Context& context) {
    throw_if_stopped(context.host.stop);
    const Error error = with_storage_advice(cause, context.paths, false);
    const std::string& hint = error.parts().hint;
    // A client's output may quote a password.
    const Redactor redact(context.host.environment);
    ErrorParts parts = error.parts();
    parts.hint.clear();
    const std::string described = redact(describe(Error(error.what(), parts)));
    const std::string detail(trim(described.substr(described.starts_with("error: ") ? 7 : 0)));
    checks_.push_back({{"name", check.name}, {"ok", false}, {"detail", detail}, {"hint", hint}});
    const std::size_t first = rows_.size();
    for (const std::string& line : split(detail + (hint.empty() ? "" : "\nhint: " + hint), "\n")) {
      rows_.push_back(rows_.size() == first ? Strings{"FAILED", check.name, line}
                                            : Strings{"", "", line});
    }
  }

  Strings passed_;
  Json checks_ = Json::array();
  Json not_run_ = Json::array();
  std::vector<Strings> rows_;
};

struct Arguments {
  ProjectArguments project;
  std::size_t timeout = 20;
};

int doctor(const Context& context, const Arguments& arguments) {
  const ProjectRequest request = arguments.project.request();
  const std::chrono::seconds limit(arguments.timeout);
  const std::vector<Check> checks{
      {.name = "sandbox", .run = check_sandbox},
      {.name = "micromamba", .run = check_micromamba},
      {.name = "store", .run = check_store},
      {.name = "cache", .run = check_cache},
      {.name = "toolchains",
       .needs = {"sandbox", "micromamba", "store"},
       .run = [&](const Context& here) { return check_toolchains(here.host, request, limit); }},
      {.name = "compile", .needs = {"cache", "toolchains"}, .run = [&](const Context& here) {
         return check_compile(here.host, request);
       }}};
  Report report;
  for (const Check& check : checks) {
    report.run(check, context);
  }
  report.print(context);
  return report.is_healthy() ? 0 : 1;
}

}  // namespace

void add_doctor(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command = root.subcommand("doctor", "Check that this host can build");
  arguments->project.add_selection(command);
  arguments->project.add_fetch_options(command);
  command.count("--timeout", arguments->timeout,
                "Seconds to wait for a source of toolchains (default: 20)");
  command.json_flag();
  command.on_run([arguments](Context& context) { return doctor(context, *arguments); });
}

}  // namespace kbuild
