#include <fmt/format.h>

#include "commands.hpp"
#include "generate/card.hpp"
#include "workspace.hpp"

namespace kbuild {

void add_fill_card(CommandLine& root) {
  const auto project = std::make_shared<ProjectArguments>();
  const auto output = std::make_shared<std::string>();
  CommandLine command = root.subcommand("fill-card", "Fill in CARD.md");
  project->add_folder(command);
  command.option("OUTPUT", "", *output, "The file to write (default: standard output)");
  command.on_run([project, output](Context& /*context*/) {
    const std::string card = render_card(load_project(project->folder));
    if (output->empty()) {
      fmt::print("{}", card);
    } else {
      write_file_atomically(*output, card);
    }
    return 0;
  });
}

}  // namespace kbuild
