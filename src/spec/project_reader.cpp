#include "spec/project_reader.hpp"

#include <fmt/format.h>

#include <set>

#include "support/json.hpp"
#include "support/lfs_pointer.hpp"
#include "support/limits.hpp"

namespace kbuild {
namespace {

bool is_utf8(const std::string& text) {
  const auto dump = [&](Json::error_handler_t handler) {
    return Json(text).dump(-1, ' ', false, handler);
  };
  return dump(Json::error_handler_t::ignore) == dump(Json::error_handler_t::replace);
}

}  // namespace

bool is_glob(std::string_view path) { return path.find_first_of("*?[") != std::string_view::npos; }

void reject_broken_link(const fs::path& root, const fs::path& path,
                        const std::optional<Location>& where) {
  fs::path link;
  for (const fs::path& part : path) {
    link /= part;
    std::error_code failure;
    if (fs::is_symlink(root / link, failure) && !fs::exists(root / link, failure)) {
      throw Error(
          fmt::format("'{}' is a link to '{}', which {}", link.string(),
                      fs::read_symlink(root / link).string(),
                      failure ? "cannot be reached: " + failure.message() : "does not exist"),
          {.where = where, .hint = "mend the link, or remove it"});
    }
  }
}

ProjectReader::ProjectReader(fs::path root, const std::optional<Entry>& generated,
                             FileFilter& filter)
    : root_(std::move(root)), generated_(generated.value_or(Entry{}).text), filter_(filter) {
  if (!generated) {
    return;
  }
  require_inside_project(root_, generated_, generated->where);
  if (generated_ == "." || !fs::is_directory(root_ / generated_)) {
    throw Error(
        fmt::format("the project has no folder '{}'", generated_),
        {.where = generated->where,
         .hint = "run `kbuild init --from setup.py --overwrite`, and commit what it writes"});
  }
}

std::string ProjectReader::place_of(const std::string& path) const {
  const std::string other = generated_ + "/" + path;
  std::error_code unreachable;
  return !generated_.empty() && fs::exists(root_ / other, unreachable) ? other : path;
}

Blob ProjectReader::read(const std::string& path, const std::optional<Location>& where) {
  const std::string place = place_of(path);
  if (place != path) {
    moved_.emplace(path, place);
  }
  return read_in_place(place, where);
}

Blob ProjectReader::read_in_place(const std::string& path, const std::optional<Location>& where) {
  if (std::error_code failure; !fs::exists(root_ / path, failure)) {
    reject_broken_link(root_, path, where);
  }
  require_inside_project(root_, path, where);
  if (!is_utf8(path)) {
    throw Error(fmt::format("the name of '{}' is not valid UTF-8", path),
                {.where = where, .hint = "rename the file"});
  }
  if (fs::is_directory(root_ / path)) {
    throw Error(fmt::format("'{}' is a folder", path),
                {.where = where, .hint = fmt::format("list its files, or write '{}/**'", path)});
  }
  if (fs::is_other(root_ / path)) {
    throw Error(fmt::format("'{}' is a pipe, a socket or a device", path),
                {.where = where, .hint = "put a plain file in its place"});
  }
  if (!fs::is_regular_file(root_ / path)) {
    const auto similar = closest(path, list_project_files(root_, "."));
    throw Error(fmt::format("the file '{}' does not exist", path),
                {.where = where,
                 .hint = similar ? fmt::format("did you mean '{}'?", *similar)
                                 : "paths are relative to the folder that holds the spec"});
  }
  bytes_ += fs::file_size(root_ / path);
  if (++files_ > max_project_files || bytes_ > max_project_bytes) {
    throw Error(fmt::format("with '{}', the project has over {} files or {}", path,
                            max_project_files, format_bytes(max_project_bytes)),
                {.where = where,
                 .hint = "list only what the build reads; a header library can be a [dependency] "
                         "in kbuild.toml"});
  }
  std::string bytes = read_file(root_ / path);
  reject_lfs_pointer(path, bytes, where);
  return Blob(std::move(bytes));
}

Strings ProjectReader::expand(const Entry& entry) const {
  if (!is_glob(entry.text) || fs::exists(root_ / place_of(entry.text))) {
    return {entry.text};
  }
  fs::path folder = entry.text;
  while (is_glob(folder.string())) {
    folder = folder.parent_path();
  }
  reject_broken_link(root_, folder, entry.where);
  require_inside_project(root_, folder.string(), entry.where);
  Strings paths = list_project_files(root_, folder);
  if (!generated_.empty()) {
    std::erase_if(paths, [&](const auto& path) { return path.starts_with(generated_ + "/"); });
    append_missing(paths, list_project_files(root_ / generated_, folder));
    std::ranges::sort(paths);
  }
  std::erase_if(paths, [&](const auto& path) { return !glob_matches(entry.text, path); });
  if (paths.empty()) {
    throw Error(fmt::format("'{}' matches no file", entry.text),
                {.where = entry.where, .hint = "'*' stays in one folder; '**' crosses folders"});
  }
  return paths;
}

std::vector<Entry> stage_files(ProjectReader& reader, const std::vector<Entry>& entries,
                               Project& project, Staging staging) {
  FileSet& files = staging == Staging::for_compiles ? project.sources : project.other_files;
  std::vector<Entry> expanded;
  std::set<std::string> seen;
  for (const Entry& entry : entries) {
    if (is_glob(entry.text)) {
      append_missing(project.globs, {entry.text});
    }
    for (const std::string& path : reader.expand(entry)) {
      if (staging == Staging::to_ship && path != entry.text && !reader.admits(path)) {
        continue;
      }
      if (!files.contains(path)) {
        files.emplace(path, reader.read(path, entry.where));
      }
      if (seen.insert(path).second) {
        expanded.push_back({.text = path, .where = entry.where});
      }
    }
  }
  return expanded;
}

}  // namespace kbuild
