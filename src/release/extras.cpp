#include "release/extras.hpp"

#include <fmt/format.h>

#include <functional>

#include "generate/card.hpp"
#include "tree/metadata.hpp"
#include "tree/recorded_folder.hpp"

namespace kbuild {
namespace {

// Takes "CARD.md" or "benchmarks/<path>".
using Intent = std::function<bool(const std::string&)>;

// Nothing if the project cannot be read. The tree is then stale, and has been refused as that.
std::optional<Intent> intent_of_project(const ReleaseTree& tree, const fs::path& folder,
                                        Reporter& reporter) {
  try {
    const Project project = load_project(folder);
    const ProjectExtras extras = find_extras(project);
    // An author may edit the copies by hand, and `build` then leaves them.
    Strings differing;
    if (tree.card && extras.has_card &&
        tree.card->read() != render_card(project, extras.benchmarks)) {
      differing.emplace_back(card_file);
    }
    for (const auto& [path, blob] : tree.benchmarks) {
      const auto own = extras.benchmarks.find(path);
      if (own != extras.benchmarks.end() && own->second.digest() != blob.digest()) {
        differing.push_back("benchmarks/" + path);
      }
    }
    if (!differing.empty()) {
      reporter.warning(
          fmt::format("these are released as they stand beside the variants, but differ from the "
                      "project's: {}; to renew them, delete them there and build again",
                      join(differing, ", ")));
    }
    return [extras, has_template = fs::exists(folder / card_file)](const std::string& path) {
      return path == card_file ? extras.has_card || !has_template
                               : extras.benchmarks.contains(path.substr(path.find('/') + 1));
    };
  } catch (const Error& error) {
    reporter.warning(error.what());
    return std::nullopt;
  }
}

// A package or a build's output records what kbuild wrote. A clone of the Hub's repository has git.
Intent intent_of_folder(const ReleaseTree& tree) {
  const fs::path& folder = tree.extras_folder;
  WrittenFiles written = RecordedFolder(folder).written();
  written.add_listed(
      value_at(Json::parse(read_file_or_empty(folder / manifest_file), nullptr, false), "/files"));
  if (written != WrittenFiles{}) {
    return [written](const std::string& path) { return path == card_file || written.names(path); };
  }
  const fs::path anchor = tree.variants.begin()->second.folder / metadata_file;
  const auto filter = std::make_shared<FileFilter>(
      fs::canonical(folder), anchor.lexically_relative(folder.lexically_normal()),
      Untracked::leave_out);
  return [filter](const std::string& path) { return filter->admits(path); };
}

}  // namespace

void keep_intended_extras(ReleaseTree& tree, Reporter& reporter) {
  if (tree.variants.empty() || (!tree.card && tree.benchmarks.empty())) {
    return;
  }
  const auto of_project =
      tree.project ? intent_of_project(tree, *tree.project, reporter) : std::nullopt;
  const Intent is_meant = of_project ? *of_project : intent_of_folder(tree);
  Strings strays;
  const auto is_stray = [&](const std::string& path) {
    if (is_meant(path)) {
      return false;
    }
    strays.push_back((tree.extras_folder / path).lexically_normal());
    return true;
  };
  if (tree.card && is_stray(std::string(card_file))) {
    tree.card.reset();
  }
  std::erase_if(tree.benchmarks,
                [&](const auto& file) { return is_stray("benchmarks/" + file.first); });
  if (!strays.empty()) {
    reporter.warning("left out, since they are not among the project's tracked files: " +
                     join(strays, ", "));
  }
}

}  // namespace kbuild
