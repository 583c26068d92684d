#include "compile/command_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/json.hpp"
#include "support/shell_words.hpp"

namespace kbuild {
namespace {

// The one real command among ": && ... && :" or "cd ... && ...".
Strings only_command(const std::string& line) {
  std::vector<Strings> commands = split_commands(line);
  std::erase_if(commands, [](const Strings& argv) {
    return argv == Strings{":"} || argv == Strings{"cd", std::string(build_folder)};
  });
  if (commands.size() != 1) {
    throw_needs_shell(line);
  }
  return commands.front();
}

// kbuild sees for itself what a compile reads.
Strings without_depfile(Strings argv, const std::string& object) {
  const Strings flags{"-MD", "-MT", object, "-MF", object + ".d"};
  const auto found = std::ranges::search(argv, flags);
  argv.erase(found.begin(), found.end());
  return argv;
}

// as_written.py would choose the sources and compile in one step. Apart, both can be cached.
void take_launcher(CompileCommand& command, bool has_trial) {
  const auto end = std::ranges::find(command.argv, "--");
  if (has_trial) {
    command.trial = command.argv;
    command.trial.insert(std::ranges::find(command.trial, "--"), {"--verdict", verdict_file});
  }
  command.argv.erase(command.argv.begin(), end + 1);
}

}  // namespace

void skip_hipify(CompileCommand& command) {
  for (std::string& word : command.argv) {
    word = replace_all(word, hipified_sources_folder() + "/", sources_folder() + "/");
  }
  command.hipified = false;
}

std::string sources_folder() { return fmt::format("{}/src", project_folder); }
std::string generated_folder() { return fmt::format("{}/generated", project_folder); }
std::string hipified_sources_folder() {
  return fmt::format("{}/{}", build_folder, hipified_folder);
}

CommandPlan read_plan(const CMakeProject& cmake, const FileSet& configure_outputs) {
  CommandPlan plan;
  std::map<std::string, std::pair<std::string, std::string>> command_and_object;
  for (const auto& edge : nlohmann::json::parse(configure_outputs.at(commands_file).read())) {
    const auto output = edge.at("output").get<std::string>();
    const auto command = edge.at("command").get<std::string>();
    if (output == linked_library) {
      plan.link = only_command(command);
    } else if (output == "hipify.stamp") {
      plan.hipify = only_command(command);
    } else if (output == device_link_object) {
      plan.device_link = only_command(command);
    } else if (output.ends_with(".o") && !command.empty()) {
      const fs::path source = fs::path(build_folder) / edge.at("file").get<std::string>();
      command_and_object[source] = {command, output};
    }
  }
  std::map<std::string, std::string> source_of;
  for (const CompileGroup& group : cmake.groups) {
    const fs::path root = group.in_hipified_tree ? hipified_sources_folder() : sources_folder();
    for (const std::string& source : group.sources) {
      const auto found = command_and_object.find(root / source);
      if (found == command_and_object.end()) {
        throw Error(fmt::format("CMake planned no compile for '{}'", source),
                    {.hint = "give the file a plainer name"});
      }
      const auto& [command, object] = found->second;
      if (const auto [other, is_new] = source_of.emplace(object, source); !is_new) {
        throw Error(
            fmt::format("CMake planned one object for '{}' and '{}'", other->second, source),
            {.hint = "rename one of them"});
      }
      plan.compiles.push_back({.source = source,
                               .group = &group,
                               .argv = without_depfile(only_command(command), object),
                               .object = object,
                               .hipified = group.in_hipified_tree});
      if (group.in_hipified_tree) {
        take_launcher(plan.compiles.back(), cmake.hipify.tried_as_written.contains(source));
      }
    }
  }
  return plan;
}

}  // namespace kbuild
