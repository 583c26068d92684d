#include <fmt/format.h>

#include "commands.hpp"
#include "project_arguments.hpp"
#include "toolchain/lock_file.hpp"

namespace kbuild {
namespace {

int lock(const Context& context, const ProjectArguments& arguments) {
  const ProjectRequest request = arguments.request();
  const PinnedProject pinned = pin_toolchains(open_project(context.host, request), request);
  Pins pins = pinned.used;
  if (arguments.newest_catalog) {
    for (const auto& [name, packages] : builtin_pins()) {
      if (pinned.locked.contains(name)) {
        pins[name] = packages;
      }
    }
  }
  const std::uint64_t revision = pinned.catalog.revision;
  const bool moves =
      read_lock(pinned.project).value_or(Lock{.catalog = revision}).catalog < revision;
  update_lock(pinned.project, {.catalog = revision, .pins = pins});

  Strings added;
  Strings updated;
  std::string text = moves ? fmt::format("moved to revision {} of the catalog\n", revision) : "";
  for (const std::string& name : differing_layers(pinned.locked, pins)) {
    const bool existed = pinned.locked.contains(name);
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
