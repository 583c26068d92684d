#include "tree/output_folder.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "generate/card.hpp"
#include "support/mounts.hpp"
#include "tree/metadata.hpp"
#include "tree/publish.hpp"
#include "tree/recorded_folder.hpp"
#include "tree/variant_record.hpp"

namespace kbuild {
namespace {

// Sorted, without hidden ones.
Strings variants_in(const fs::path& folder) {
  Strings names;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && fs::exists(entry.path() / metadata_file, absent)) {
      names.push_back(name);
    }
  }
  std::ranges::sort(names);
  return names;
}

// A faulty card must not cost the user a finished build.
FileSet card_of(const Project& project, const FileSet& benchmarks, Reporter& reporter) {
  try {
    return {{std::string(card_file), Blob(render_card(project, benchmarks))}};
  } catch (const Error& error) {
    reporter.warning(fmt::format("{}; {}", error.what(), error.parts().hint));
    return {};
  }
}

}  // namespace

OutputFolder::OutputFolder(const Project& project, fs::path path, bool is_default)
    : project_(project), path_(std::move(path)), is_default_(is_default) {
  if (is_default_) {
    require_inside_project(project.root, "build");
  }
  const fs::path existing = nearest_existing(path_);
  if (!fs::is_directory(existing) || access(existing.c_str(), W_OK) != 0) {
    throw Error(
        fmt::format("cannot write the result: {} is not a writable folder", existing.string()),
        {.hint = "remove it if it is a link left by Nix, or choose another place with --out"});
  }
}

void OutputFolder::require_room_for(const std::string& variant) const {
  require_replaceable_variant(path_ / variant);
}

void OutputFolder::write(const std::map<std::string, FileSet>& variants, const FileSet& beside,
                         Reporter& reporter) const {
  Strings kept = variants_in(path_);
  std::erase_if(kept, [&](const std::string& name) { return variants.contains(name); });

  const RecordedFolder extras(path_);
  const auto [has_card, benchmarks, warnings] = find_extras(project_);
  for (const std::string& text : warnings) {
    reporter.warning(text);
  }
  FileSet files = has_card ? card_of(project_, benchmarks, reporter) : FileSet{};
  files.insert(beside.begin(), beside.end());
  // All in that folder is published, so the project's are not mixed with someone else's.
  if (benchmarks.empty() || folder_entries(path_ / "benchmarks").empty() ||
      extras.written().names_any_below("benchmarks")) {
    add_under(files, "benchmarks", benchmarks);
  } else {
    reporter.warning(fmt::format("{} is left as it is, since kbuild has no record of writing it",
                                 (path_ / "benchmarks").string()));
  }
  publish(path_, variants, reporter);
  extras.update(std::move(files), OnConflict::leave, reporter);
  if (!kept.empty()) {
    reporter.notice(fmt::format("kept from earlier builds, and not updated: {}", join(kept, ", ")));
  }
}

}  // namespace kbuild
