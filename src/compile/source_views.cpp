#include "compile/source_views.hpp"

#include <algorithm>

namespace kbuild {
namespace {

// Whether it adds a folder to search, names a file of options, or may hold a path into the project,
// which a compile reaches from /build by "..", or as hip/ once it is converted.
bool may_reach_other_files(const std::string& flag) {
  return match(flag,
               "(.*[=, "
               "])?(-[IB]|-i(system|quote|dirafter|prefix|withprefix|sysroot)|--include-(path|dir)|"
               "--system-include|--sysroot|-fmodules|--embed-dir|@).*|"
               ".*(/project|/build|hip/"
               "|missing-include-dirs|__has_|has_include|HAS_INCLUDE|incbin|\\.\\./).*|(.*[=, "
               "])?\\.\\.?")
      .has_value();
}

}  // namespace

SourceViews::SourceViews(std::string inside, const IncludeGraph& graph, const Toolchain& toolchain,
                         HeaderIndex& headers)
    : graph_(graph),
      toolchain_(toolchain),
      headers_(headers),
      whole_(std::make_shared<InputFolder>(std::move(inside), graph.all())) {}

SourceViews::Search SourceViews::search_for(const CompileGroup& group) const {
  Search search{.folders = {std::string(default_include) + "/"}};
  for (const std::string& folder : group.includes) {
    search.folders.push_back(folder == "." ? "" : folder + "/");
  }
  const auto& files = graph_.all().files;
  for (std::size_t file = 0; file < files.size(); ++file) {
    const std::string_view path = files[file]->first;
    if (std::ranges::any_of(search.folders, [&](const std::string& folder) {
          return path.starts_with(folder) &&
                 headers_.may_ask_for(toolchain_, path.substr(folder.size()));
        })) {
      search.roots.push_back(file);
    }
  }
  for (const std::string& folder : search.folders) {
    const auto first = graph_.all().whole->lower_bound(folder);
    if (!folder.empty() && first != graph_.all().whole->end() && first->first.starts_with(folder)) {
      search.existing_folders.push_back(folder.substr(0, folder.size() - 1));
    }
  }
  for (const std::string& flag : group.flags) {
    for (const char* separators : {" =,\"<>()", "=,\"<>"}) {
      for (const std::string& word : split(flag, separators)) {
        append(search.roots, graph_.named_like(word));
      }
    }
    search.probe_pieces.merge(probe_pieces_in(replace_all(flag, "-include", "")));
    // GCC also takes the name without a space before it.
    if (const auto joined = match(flag, "(.*)-(include|imacros)(.+)")) {
      append(search.roots, graph_.named_like(joined->back()));
    }
  }
  return search;
}

std::vector<std::size_t> SourceViews::reached_from(std::size_t file, const Strings& folders) const {
  const IncludeScan& scan = graph_.scan(file);
  const std::string& own = graph_.all().files[file]->first;
  const std::string own_folder = own.substr(0, own.rfind('/') + 1);
  std::vector<std::size_t> reached;
  for (const std::string& path : scan.included) {
    const bool is_plain = !path.starts_with('/') && !path.contains("./") && !path.contains("//");
    for (const std::size_t candidate : graph_.named_like(path)) {
      const std::string& other = graph_.all().files[candidate]->first;
      const auto leads_there = [&](const std::string& folder) {
        return other.starts_with(folder + path);
      };
      if (!is_plain || leads_there(own_folder) || std::ranges::any_of(folders, leads_there)) {
        reached.push_back(candidate);
      }
    }
  }
  // A macro may carry these to a file in any folder.
  for (const Strings* paths : {&scan.probed, &scan.spelled}) {
    for (const std::string& path : *paths) {
      append(reached, path == "*" ? std::vector<std::size_t>{} : graph_.named_like(path));
    }
  }
  return reached;
}

InputFolderPtr SourceViews::view_for(const CompileGroup& group, const std::string& source) {
  const auto [entry, is_new] = searches_.try_emplace(&group);
  std::optional<Search>& search = entry->second;
  if (is_new && std::ranges::none_of(group.flags, may_reach_other_files)) {
    search = search_for(group);
  }
  if (!search) {
    return whole_;
  }
  std::vector<std::size_t> pending = search->roots;
  pending.push_back(graph_.index_of(source).value());
  std::vector<bool> is_seen(graph_.all().files.size());
  std::vector<std::size_t> seen;
  FileSelection view{.whole = graph_.all().whole};
  std::set<std::string> pieces = search->probe_pieces;
  while (!pending.empty()) {
    const std::size_t file = pending.back();
    pending.pop_back();
    if (is_seen[file]) {
      continue;
    }
    if (graph_.scan(file).hides_names) {
      return whole_;
    }
    is_seen[file] = true;
    seen.push_back(file);
    pieces.insert(graph_.scan(file).probe_pieces.begin(), graph_.scan(file).probe_pieces.end());
    if (!search->reached_from.contains(file)) {
      search->reached_from.emplace(file, reached_from(file, search->folders));
    }
    append(pending, search->reached_from.at(file));
    if (graph_.scan(file).goes_up) {
      view.folders = search->existing_folders;
    }
  }
  if (can_make_a_probe(pieces)) {
    return whole_;
  }
  std::ranges::sort(seen);
  for (const std::size_t file : seen) {
    view.files.push_back(graph_.all().files[file]);
  }
  return std::make_shared<InputFolder>(whole_->inside(), std::move(view));
}

std::optional<Action> with_missing_files(Action compile, const Error& failure) {
  const InputFolder& view = *compile.inputs.front();
  const std::string& printed = failure.parts().detail;
  if (view.selection().files.size() == view.selection().whole->size() ||
      (!printed.contains("No such file") && !printed.contains("file not found"))) {
    return std::nullopt;
  }
  compile.inputs.front() = std::make_shared<InputFolder>(view.inside(), *view.selection().whole);
  return compile;
}

}  // namespace kbuild
