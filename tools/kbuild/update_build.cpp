#include <fmt/format.h>

#include "commands.hpp"
#include "project_arguments.hpp"
#include "spec/upgrade.hpp"

namespace kbuild {
namespace {

int update_build(const Context& context, const ProjectArguments& arguments) {
  const fs::path file = find_spec_file(arguments.folder).lexically_normal();
  const Node document = parse_spec_file(file);
  const std::string text = upgrade_spec(document, file.extension() != ".toml");
  const int edition = edition_of(document);
  if (edition < newest_edition) {
    create_atomically(fs::canonical(file), [&](const fs::path& temporary) {
      write_file(temporary, text);
      fs::permissions(temporary, fs::status(file).permissions());
    });
    if (read_spec(document).license == unknown_license) {
      context.host.reporter.warning(
          fmt::format("set the kernel's license; it is \"{}\" for now", unknown_license));
    }
  }
  context.print(
      {{"path", fs::absolute(file)}, {"previous_edition", edition}},
      edition < newest_edition
          ? fmt::format("{} went from edition {} to {}\n", file.string(), edition, newest_edition)
          : fmt::format("{} is edition {} already\n", file.string(), edition));
  return 0;
}

}  // namespace

void add_update_build(CommandLine& root) {
  add_folder_command(root, "update-build", "Rewrite the spec as edition 6, keeping its comments",
                     update_build);
}

}  // namespace kbuild
