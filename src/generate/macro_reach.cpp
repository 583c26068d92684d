#include "generate/macro_reach.hpp"

#include <map>

#include "support/text.hpp"

namespace kbuild {
namespace {

// Stands for any file, where the included name comes from a macro.
constexpr const char* any_file = "*";

Strings included_names(std::string_view text) {
  constexpr std::string_view keyword = "include";
  Strings names;
  for (std::size_t at = text.find(keyword); at != std::string_view::npos;
       at = text.find(keyword, at + 1)) {
    const std::size_t before = text.substr(0, at).find_last_not_of(" \t");
    if (before == std::string_view::npos || text[before] != '#') {
      continue;
    }
    const std::string_view line = text.substr(at, text.find('\n', at) - at);
    const Strings parts = split(line, "\"<>", Empty::keep);
    names.push_back(parts.size() > 2 ? fs::path(parts[1]).filename().string() : any_file);
  }
  return names;
}

}  // namespace

std::set<std::string> files_reaching(const FileSet& files, std::string_view macro) {
  std::map<std::string, Strings> includers_of;
  Strings pending;
  for (const auto& [path, blob] : files) {
    const std::string text = blob.read();
    if (text.contains(macro)) {
      pending.push_back(path);
    }
    for (const std::string& name : included_names(text)) {
      includers_of[name].push_back(path);
    }
  }
  if (!pending.empty()) {
    append(pending, includers_of[any_file]);
  }
  std::set<std::string> reached;
  while (!pending.empty()) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    if (reached.insert(path).second) {
      append(pending, includers_of[fs::path(path).filename()]);
    }
  }
  return reached;
}

}  // namespace kbuild
