#include <fmt/format.h>

#include <set>

#include "commands.hpp"
#include "generate/card.hpp"
#include "project_arguments.hpp"
#include "session/output_file.hpp"

namespace kbuild {
namespace {

// Whether `text` has at least half of the card's lines, as an earlier filling of its template has.
bool resembles(std::string_view text, const std::string& card) {
  const Strings lines = split(text, "\r\n");
  const std::set<std::string> present(lines.begin(), lines.end());
  const Strings wanted = split(card, "\r\n");
  return 2 * std::ranges::count_if(wanted,
                                   [&](const auto& line) { return present.contains(line); }) >=
         std::ssize(wanted);
}

}  // namespace

void add_fill_card(CommandLine& root) {
  const auto project = std::make_shared<ProjectArguments>();
  const auto output = std::make_shared<std::string>();
  CommandLine command = root.subcommand("fill-card", "Fill in CARD.md");
  project->add_folder(command);
  command.option("OUTPUT", "", *output, "The file to write (default: standard output)");
  command.on_run([project, output](Context& context) {
    const Project loaded = load_project(project->folder);
    const std::string card = render_card(loaded, find_extras(loaded).benchmarks);
    if (output->empty()) {
      fmt::print("{}", card);
    } else {
      std::error_code absent;
      if (fs::equivalent(*output, fs::path(project->folder) / card_file, absent)) {
        throw Error(fmt::format("{} is the template itself", *output),
                    {.hint = "name another file, such as README.md"});
      }
      OutputFile(context.host, *output, [&](std::string_view text) {
        return resembles(text, card);
      }).write(card);
    }
    return 0;
  });
}

}  // namespace kbuild
