#include "engine/diagnostics.hpp"

#include <fmt/format.h>

#include "engine/command_plan.hpp"
#include "engine/executor.hpp"

namespace kbuild {
namespace {

std::optional<std::string> missing_header(const std::string& output) {
  for (const std::string& line : split(output, "\n")) {
    if (!line.contains("fatal error")) {
      continue;
    }
    for (const char* pattern : {".*fatal error: (.*): No such file or directory",
                                ".*fatal error: '(.*)' file not found.*"}) {
      if (const auto found = match(line, pattern)) {
        return found->front();
      }
    }
  }
  return std::nullopt;
}

std::string header_advice(const std::string& header, const Project& project) {
  std::string tail = fs::path(header).lexically_normal();
  while (tail.starts_with("../")) {
    tail.erase(0, 3);
  }
  std::string advice;
  for (const std::string& path : list_project_files(project.root, ".")) {
    if (path != tail && !path.ends_with("/" + tail)) {
      continue;
    }
    if (!project.sources.contains(path)) {
      return fmt::format(
          "'{}' is in the project but not listed in {}. A compile sees only listed "
          "files, so add it to src",
          path, project.spec_file);
    }
    advice = fmt::format("'{}' is listed but not on the include path; add \"{}\" to include", path,
                         path == tail ? "." : path.substr(0, path.size() - tail.size() - 1));
  }
  return advice.empty() ? "a compile sees only its toolchain and the listed files, never the "
                          "host's headers; a header library goes in depends or in kbuild.toml"
                        : advice;
}

std::string advice_for(const ProcessResult& process, const Project& project) {
  if (const auto header = missing_header(process.output)) {
    return header_advice(*header, project);
  }
  if (was_killed(process)) {
    return "it was killed even when it ran alone, most likely for lack of memory; split the "
           "source, "
           "or build on a larger machine";
  }
  return {};
}

}  // namespace

std::string with_user_paths(std::string_view text, const Project& project) {
  std::string root = (project.shown_root / "").lexically_normal();
  if (root == "." || root == "./") {
    root.clear();
  }
  std::string result = replace_all(text, hipified_sources_folder() + "/", sources_folder() + "/");
  return replace_all(result, sources_folder() + "/", root);
}

Error action_failure(const Action& action, const ProcessResult& process, const Project& project) {
  Strings argv;
  for (const std::string& word : action.argv) {
    argv.push_back(with_user_paths(word, project));
  }
  return Error(fmt::format("{} failed with status {}", action.label, process.status),
               {.detail = fmt::format("$ {}\n{}", quote_command(argv),
                                      with_user_paths(process.output, project)),
                .hint = advice_for(process, project)});
}

}  // namespace kbuild
