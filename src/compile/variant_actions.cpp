#include "compile/variant_actions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/elf.hpp"
#include "support/resources.hpp"
#include "toolchain/vendors.hpp"

namespace kbuild {

Action configure_action(const CMakeProject& cmake, const Toolchain& toolchain) {
  const FileSet script{{"plan.cmake", Blob(std::string(resource("templates/cmake/plan.cmake")))}};
  FileSet project = cmake.build_files;
  // CMake looks for the sources that it compiles, and for no header.
  for (const CompileGroup& group : cmake.groups) {
    for (const std::string& source : group.sources) {
      project.emplace("src/" + source, cmake.sources.at(source));
    }
  }
  return {.label = "configure",
          .step = "configure",
          .argv = {"cmake", "-P", "/kbuild/plan.cmake"},
          .toolchain = &toolchain,
          .inputs = {std::make_shared<InputFolder>("/kbuild", script),
                     std::make_shared<InputFolder>(std::string(project_folder), project)},
          .outputs = {commands_file}};
}

InputFolderPtr scripts_for(const CMakeProject& cmake, const Json& hipify_plan) {
  FileSet scripts = files_under(cmake.build_files, "cmake");
  if (!hipify_plan.is_null()) {
    scripts.insert_or_assign("hipify.json", Blob(to_text(hipify_plan)));
  }
  return std::make_shared<InputFolder>(fmt::format("{}/cmake", project_folder), std::move(scripts));
}

Action hipify_action(const CMakeProject& cmake, const CommandPlan& plan) {
  const std::set<std::string>& paths = cmake.hipify.converted;
  Action action{.label = "hipify", .step = "hipify", .argv = plan.hipify};
  FileSet sources;
  for (const std::string& path : paths) {
    sources.emplace(path, cmake.sources.at(path));
    action.outputs.push_back(fmt::format("{}/{}", hipified_folder, path));
  }
  action.inputs = {std::make_shared<InputFolder>(sources_folder(), std::move(sources)),
                   scripts_for(cmake, {{"files", paths}, {"converted", paths}})};
  return action;
}

Action link_action(const std::string& name, const Strings& argv, const CMakeProject& cmake,
                   const FileSet& objects, std::string_view output) {
  std::set<std::string> folders;
  for (const auto& [path, blob] : objects) {
    folders.insert(path.substr(0, path.find('/')));
  }
  Action action{.label = name,
                .step = name,
                .argv = argv,
                .inputs = {scripts_for(cmake),
                           std::make_shared<InputFolder>(generated_folder(), cmake.generated)},
                .outputs = {std::string(output)}};
  if (!cmake.link.inputs.empty()) {
    action.inputs.push_back(std::make_shared<InputFolder>(sources_folder(), cmake.link.inputs));
  }
  for (const std::string& folder : folders) {
    action.inputs.push_back(std::make_shared<InputFolder>(
        fmt::format("{}/{}", build_folder, folder), files_under(objects, folder)));
  }
  return action;
}

Action with_objects_in_a_file(Action link) {
  constexpr std::ptrdiff_t most_objects = 200;
  const auto is_object = [](const std::string& word) {
    return word.starts_with("CMakeFiles/") && word.ends_with(".o");
  };
  const auto first = std::ranges::find_if(link.argv, is_object);
  const auto last = std::find_if_not(first, link.argv.end(), is_object);
  if (last - first > most_objects) {
    link.tmp_files.emplace("objects", Blob(response_file_of({first, last})));
    *first = "@" + in_tmp("objects");
    link.argv.erase(first + 1, last);
  }
  return link;
}

std::optional<Action> without_vendor_script(Action link) {
  // python -B -S link.py TOOLCHAIN BACKEND MAJOR
  constexpr std::ptrdiff_t launcher_words = 7;
  if (link.argv.at(3) != fmt::format("{}/cmake/link.py", project_folder)) {
    return std::nullopt;
  }
  link.argv.erase(link.argv.begin(), link.argv.begin() + launcher_words);
  return link;
}

bool may_call_vendor_library(const Blob& library, Backend backend) {
  Strings patterns;
  for (const VendorLibrary& vendor : vendor_libraries(backend)) {
    patterns.push_back(vendor.symbols);
  }
  const std::string any = join(patterns, "|");
  return std::ranges::any_of(
      ElfFile(library).imported_symbols(),
      [&](const ImportedSymbol& symbol) { return match(symbol.name, any.c_str()).has_value(); });
}

}  // namespace kbuild
