#include <fmt/format.h>

#include "commands.hpp"
#include "toolchain/lock_file.hpp"
#include "workspace.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  bool update = false;
};

int lock(const Context& context, const Arguments& arguments) {
  Workspace workspace = open_project(context, arguments.project);
  resolve_toolchains(workspace, arguments.project);
  Pins pins = workspace.used;
  if (arguments.update) {
    for (const auto& [name, packages] : builtin_pins()) {
      if (workspace.locked.contains(name)) {
        pins[name] = packages;
      }
    }
  }
  update_lock(workspace.project, pins);

  Strings added;
  Strings updated;
  std::string text;
  for (const std::string& name : differing_layers(workspace.locked, pins)) {
    const bool existed = workspace.locked.contains(name);
    (existed ? updated : added).push_back(name);
    text += fmt::format("{} {}\n", existed ? "updated" : "added", name);
  }
  context.print({{"added", added}, {"updated", updated}},
                text.empty() ? fmt::format("{} needs no change\n", lock_file) : text);
  return 0;
}

}  // namespace

void add_lock(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command = root.subcommand("lock", "Pin the variants' toolchains in kbuild.lock");
  arguments->project.add_selection(command);
  command.flag("--update", arguments->update, "Also move existing pins to this kbuild's catalog");
  command.json_flag();
  command.on_run([arguments](Context& context) { return lock(context, *arguments); });
}

}  // namespace kbuild
