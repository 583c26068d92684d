#include <fmt/format.h>

#include "commands.hpp"
#include "project_arguments.hpp"
#include "toolchain/lock_file.hpp"

namespace kbuild {
namespace {

int lock(const Context& context, const ProjectArguments& arguments) {
  const auto [moved_to, changed] = lock_project(context.host, arguments.request());
  Strings added;
  Strings updated;
  std::string text =
      moved_to ? fmt::format("moved to revision {} of the catalog\n", *moved_to) : "";
  for (const auto& [name, existed] : changed) {
    (existed ? updated : added).push_back(name);
    text += fmt::format("{} {}\n", existed ? "updated" : "added", name);
  }
  context.print({{"added", added}, {"updated", updated}},
                text.empty() ? fmt::format("{} needs no change\n", lock_file) : text);
  return 0;
}

}  // namespace

void add_lock(CommandLine& root) {
  const auto arguments = std::make_shared<ProjectArguments>();
  CommandLine command = root.subcommand("lock", "Pin the variants' toolchains in kbuild.lock");
  arguments->add_selection(command);
  command.flag("--update", arguments->newest_catalog,
               "Also move the variants and existing pins to this kbuild's catalog");
  command.json_flag();
  command.on_run([arguments](Context& context) { return lock(context, *arguments); });
}

}  // namespace kbuild
