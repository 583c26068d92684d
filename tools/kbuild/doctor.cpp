#include <fmt/format.h>

#include "commands.hpp"
#include "context.hpp"
#include "support/version.hpp"

namespace kbuild {
namespace {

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
    throw Error(fmt::format("{} has {} free, and a first build needs about {}", folder.string(),
                            format_bytes(free), format_bytes(needed)),
                {.hint = hint});
  }
  return fmt::format("{}, {} free", folder.string(), format_bytes(free));
}

std::string check_store(const Context& context) {
  return check_folder(context.paths.home, 4'000'000'000, "KBUILD_HOME");
}

std::string check_cache(const Context& context) {
  return check_folder(context.paths.cache, 100'000'000, "KBUILD_CACHE_DIR");
}

int doctor(const Context& context) {
  Json checks = Json::array();
  std::vector<Strings> rows;
  bool healthy = true;
  for (const auto& [name, check] :
       {std::pair("sandbox", &check_sandbox), std::pair("micromamba", &check_micromamba),
        std::pair("store", &check_store), std::pair("cache", &check_cache)}) {
    try {
      const std::string detail = check(context);
      checks.push_back({{"name", name}, {"ok", true}, {"detail", detail}});
      rows.push_back({"ok", name, detail});
    } catch (const Error& error) {
      healthy = false;
      const std::string detail(trim(fmt::format("{}\n{}", error.what(), error.parts().detail)));
      checks.push_back(
          {{"name", name}, {"ok", false}, {"detail", detail}, {"hint", error.parts().hint}});
      rows.push_back({"FAILED", name, replace_all(detail, "\n", "; ")});
      rows.push_back({"", "", "hint: " + error.parts().hint});
    }
  }
  context.print({{"ok", healthy}, {"checks", checks}}, format_table(rows));
  return healthy ? 0 : 1;
}

}  // namespace

void add_doctor(CommandLine& root) {
  CommandLine command = root.subcommand("doctor", "Check that this host can build");
  command.runner_option();
  command.json_flag();
  command.on_run(doctor);
}

}  // namespace kbuild
