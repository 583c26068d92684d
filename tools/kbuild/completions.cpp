#include <fmt/format.h>

#include "commands.hpp"
#include "context.hpp"
#include "generate/render.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

// "\&" keeps a line that starts with a dot or a quote from being a request.
std::string as_roff(std::string_view text) {
  const std::string escaped = replace_all(replace_all(trim(text), "\\", "\\e"), "-", "\\-");
  return "\\&" + replace_all(escaped, "\n", "\n\\&");
}

void flatten(const CommandLine::Description& command, const std::string& path, Json& entries) {
  Strings names;
  for (const auto& child : command.subcommands) {
    names.push_back(child.name);
  }
  entries.push_back({{"name", command.name},
                     {"path", path},
                     {"help", command.help},
                     {"roff", as_roff(command.help)},
                     {"options", command.options},
                     {"subcommands", names}});
  for (const auto& child : command.subcommands) {
    flatten(child, path + " " + child.name, entries);
  }
}

int print_about_commands(const CommandLine& root, const std::string& template_name) {
  Json commands = Json::array();
  flatten(root.describe(), "kbuild", commands);
  fmt::print("{}", render(template_name, {{"commands", commands}, {"version", kbuild_version()}}));
  return 0;
}

}  // namespace

void add_completions(CommandLine& root) {
  const auto shell = std::make_shared<std::string>();
  CommandLine command = root.subcommand("completions", "Print a completion script for a shell");
  command.required("SHELL", "", *shell, "bash, fish or zsh");
  command.ignore_case("SHELL");
  command.on_run([&root, shell](Context& /*context*/) {
    const Strings shells{"bash", "fish", "zsh"};
    if (!contains(shells, *shell)) {
      throw UsageError(fmt::format("unknown shell '{}'", *shell),
                       {.hint = suggest(*shell, shells)});
    }
    return print_about_commands(root, "completions/" + *shell + ".in");
  });
  const auto man = std::make_shared<bool>();
  CommandLine docs = root.subcommand("generate-docs", "Print every command's help as Markdown");
  docs.flag("--man", *man, "Print a man page instead");
  docs.on_run([&root, man](Context& /*context*/) {
    return print_about_commands(root, *man ? "kbuild.1.in" : "commands.md.in");
  });
}

}  // namespace kbuild
