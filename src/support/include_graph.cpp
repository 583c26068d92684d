#include "support/include_graph.hpp"

namespace kbuild {
namespace {

constexpr const char* any_file = "*";

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::set<std::string> closure(Strings pending,
                              const std::function<Strings(const std::string&)>& next) {
  std::set<std::string> reached;
  while (!pending.empty()) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    if (reached.insert(path).second) {
      append(pending, next(path));
    }
  }
  return reached;
}

}  // namespace

Strings included_paths(std::string_view text) {
  constexpr std::string_view keyword = "include";
  Strings paths;
  for (std::size_t at = text.find(keyword); at != std::string_view::npos;
       at = text.find(keyword, at + 1)) {
    const std::size_t before = text.substr(0, at).find_last_not_of(" \t");
    if (before == std::string_view::npos || text[before] != '#') {
      continue;
    }
    const std::string_view line = text.substr(at, text.find('\n', at) - at);
    const Strings parts = split(line, "\"<>", Empty::keep);
    paths.push_back(parts.size() > 2 ? parts[1] : any_file);
  }
  return paths;
}

std::set<std::string> possible_includes(const FileSet& files, const Strings& flags) {
  Strings names = split(join(flags, " "), " =,\"<>");
  for (const auto& [path, blob] : files) {
    append(names, included_paths(blob.read()));
  }
  const bool through_macros = contains(names, any_file);
  for (const auto& [path, blob] : files) {
    const std::string text = blob.read();
    for (const std::string& line :
         through_macros || text.contains("__has_include") ? split(text, "\n") : Strings{}) {
      if (line.contains("__has_include") || (through_macros && line.contains("define"))) {
        append(names, split(line, "\"<>"));
      }
    }
  }
  return {names.begin(), names.end()};
}

IncludeGraph::IncludeGraph(const FileSet& files) : files_(files) {
  for (const auto& [path, blob] : files) {
    Strings& names = names_included_by_[path];
    for (const std::string& included : included_paths(blob.read())) {
      names.push_back(name_of(included));
    }
    paths_named_[name_of(path)].push_back(path);
    paths_named_[any_file].push_back(path);
  }
}

std::set<std::string> IncludeGraph::files_seeing(std::string_view text) const {
  return files_seeing([&](const std::string& content) { return content.contains(text); });
}

std::set<std::string> IncludeGraph::files_seeing(
    const std::function<bool(const std::string&)>& test) const {
  std::map<std::string, Strings> includers_of;
  Strings spelling;
  for (const auto& [path, blob] : files_) {
    if (test(blob.read())) {
      spelling.push_back(path);
    }
    for (const std::string& name : names_included_by_.at(path)) {
      includers_of[name].push_back(path);
    }
  }
  if (!spelling.empty()) {
    append(spelling, includers_of[any_file]);
  }
  return closure(spelling, [&](const std::string& path) { return includers_of[name_of(path)]; });
}

FileSet IncludeGraph::files_seen_from(const Strings& sources, const Strings& flags) const {
  const auto paths_for = [&](const Strings& names) {
    Strings paths;
    for (const std::string& name : names) {
      if (const auto found = paths_named_.find(name); found != paths_named_.end()) {
        append(paths, found->second);
      }
    }
    return paths;
  };
  Strings first = paths_for(split(join(flags, " "), " /=,\""));
  append(first, sources);
  FileSet seen;
  for (const std::string& path :
       closure(first, [&](const auto& file) { return paths_for(names_included_by_.at(file)); })) {
    seen.emplace(path, files_.at(path));
  }
  return seen;
}

}  // namespace kbuild
