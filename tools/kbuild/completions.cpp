#include <fmt/format.h>

#include "commands.hpp"
#include "context.hpp"
#include "generate/render.hpp"

namespace kbuild {
namespace {

void flatten(const CommandLine::Description& command, const std::string& path, Json& entries) {
  Strings names;
  for (const auto& child : command.subcommands) {
    names.push_back(child.name);
  }
  entries.push_back({{"name", command.name},
                     {"path", path},
                     {"help", command.help},
                     {"options", command.options},
                     {"subcommands", names}});
  for (const auto& child : command.subcommands) {
    flatten(child, path + " " + child.name, entries);
  }
}

int print_about_commands(const CommandLine& root, const std::string& template_name) {
  Json commands = Json::array();
  flatten(root.describe(), "kbuild", commands);
  fmt::print("{}", render(template_name, {{"commands", commands}}));
  return 0;
}

}  // namespace

void add_completions(CommandLine& root) {
  const auto shell = std::make_shared<std::string>();
  CommandLine command = root.subcommand("completions", "Print a completion script for a shell");
  command.required("SHELL", "", *shell, "bash, fish or zsh");
  command.on_run([&root, shell](Context& /*context*/) {
    const Strings shells{"bash", "fish", "zsh"};
    if (!contains(shells, *shell)) {
      throw UsageError(fmt::format("unknown shell '{}'", *shell),
                       {.hint = suggest(*shell, shells)});
    }
    return print_about_commands(root, "completions/" + *shell + ".in");
  });
  root.subcommand("generate-docs", "Print every command's help as Markdown")
      .on_run(
          [&root](Context& /*context*/) { return print_about_commands(root, "commands.md.in"); });
}

}  // namespace kbuild
