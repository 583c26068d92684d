#include "porting/source_tree.hpp"

#include <fmt/format.h>

#include <functional>

#include "spec/project_reader.hpp"

namespace kbuild {

std::optional<std::string> SourceTree::read(const std::string& path) const {
  if (generated_.contains(path)) {
    return generated_.at(path).read();
  }
  std::error_code unreachable;
  if (!stays_inside(path) || !fs::is_regular_file(root_ / path, unreachable) ||
      !is_within(fs::canonical(root_ / path), root_)) {
    return std::nullopt;
  }
  return read_file(root_ / path);
}

Strings SourceTree::headers_in(const Strings& folders) const {
  Strings paths = keys_of(generated_);
  for (const std::string& folder : folders) {
    append(paths, stays_inside(folder) ? list_project_files(root_, folder) : Strings{});
  }
  std::erase_if(paths, [](const std::string& path) {
    return path.starts_with(generated_sources_folder) ||
           !match(path, R"(.*\.(cuh|def|h|hh|hpp|hxx|inc|inl|ipp|tcc))");
  });
  return paths;
}

std::set<std::string> SourceTree::headers_of(const Strings& sources, const Strings& include_folders,
                                             Gaps& gaps) const {
  std::set<std::string> headers;
  Strings pending = sources;
  const auto add = [&](const std::string& path) {
    if (!headers.contains(path) && read(path)) {
      headers.insert(path);
      pending.push_back(path);
    }
  };
  while (!pending.empty()) {
    const fs::path file = pending.back();
    pending.pop_back();
    Strings folders{file.parent_path()};
    append(folders, include_folders);
    const IncludeScan scan(read(file).value_or(""));
    Strings names = scan.included;
    append(names, scan.probed);
    // A macro may give any name.
    if (contains(names, "*")) {
      std::ranges::for_each(headers_in(folders), add);
      append(names, scan.spelled);
    }
    for (const std::string& name : names) {
      for (const fs::path folder : folders) {
        const std::string path = (folder / name).lexically_normal();
        add(path);
        if (std::error_code unreachable; !headers.contains(path) && !name.starts_with('/') &&
                                         fs::is_regular_file(root_ / path, unreachable)) {
          append_missing(gaps, {{.what = fmt::format("{} includes {}, which is outside the project",
                                                     file.string(), name),
                                 .remedy = "copy it in, or name a folder above as the project: "
                                           "kbuild init FOLDER --from FILE"}});
        }
      }
    }
  }
  return headers;
}

Strings SourceTree::with_globs(const std::set<std::string>& paths, const fs::path& from) const {
  std::map<std::string, Strings> by_glob;
  for (const fs::path path : paths) {
    const std::string ending = path.extension();
    const bool is_plain = !ending.empty() && !is_glob(path.string()) && !generated_.contains(path);
    by_glob[is_plain ? path.parent_path() / ("*" + ending) : path].push_back(path);
  }
  FileFilter filter(root_, "setup.py", Untracked::take);
  Strings listed;
  for (const auto& [glob, members] : by_glob) {
    Strings matches;
    if (members.size() > 1 || glob.ends_with("*.py")) {
      matches = list_project_files(root_, fs::path(glob).parent_path());
      // The spec's reader would leave these out, so each that is wanted must be named.
      std::erase_if(matches, [&](const std::string& path) {
        return paths.contains(path) && !filter.admits(path);
      });
      append_missing(matches, keys_of(generated_));
      std::erase_if(matches, std::not_fn(std::bind_front(glob_matches, glob)));
    }
    for (const fs::path path : matches == members ? Strings{glob} : members) {
      listed.push_back(path.lexically_relative(from));
    }
  }
  return listed;
}

}  // namespace kbuild
