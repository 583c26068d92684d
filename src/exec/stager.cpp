#include "exec/stager.hpp"

#include <algorithm>
#include <ranges>

namespace kbuild {
namespace {

constexpr std::size_t files_worth_keeping = 32;
constexpr std::uintmax_t bytes_worth_linking = 10'000'000;

void place_with_fixed_time(const fs::path& from, const fs::path& to) {
  std::error_code no_links;
  fs::create_hard_link(from, to, no_links);
  if (no_links) {
    fs::copy_file(from, to);
    set_fixed_time(to);
  }
}

bool has_same_file(const InputFolderPtr& folder, const FileSet::value_type& file) {
  const Blob* own = folder ? folder->find(file.first) : nullptr;
  return own != nullptr && own->digest() == file.second.digest();
}

std::set<std::string> folders_of(const FileSelection& selection) {
  std::set<std::string> folders{""};
  const auto add_around = [&](std::string path) {
    while (path.contains('/') && folders.insert(path.erase(path.rfind('/'))).second) {
    }
  };
  for (const auto* file : selection.files) {
    add_around(file->first);
  }
  for (const std::string& folder : selection.folders) {
    add_around(folder + "/");
  }
  return folders;
}

}  // namespace

Stager::Lease::Lease(Stager& stager, const InputFolderPtr& folder)
    : stager_(stager), held_(stager.take_nearest(*folder)) {
  if (held_.empty()) {
    held_.push_back({.root = stager_.store_.scratch()});
  }
  if (held_.front().content != folder) {
    stager_.change(held_.front(), folder);
  }
}

Stager::Lease::~Lease() {
  if (copy().content->selection().files.size() >= files_worth_keeping) {
    const std::scoped_lock lock(stager_.mutex_);
    stager_.idle_.splice(stager_.idle_.begin(), held_);
  }
}

// Never one that is more than twice too large: its files would cost more to remove than it saves.
std::list<Stager::Copy> Stager::take_nearest(const InputFolder& folder) {
  const std::ptrdiff_t wanted = std::ssize(folder.selection().files);
  const auto distance = [&](const Copy& copy) {
    return copy.content->inside() == folder.inside()
               ? std::abs(std::ssize(copy.content->selection().files) - wanted)
               : wanted;
  };
  std::list<Copy> taken;
  const std::scoped_lock lock(mutex_);
  const auto nearest = std::ranges::min_element(idle_, {}, distance);
  if (nearest != idle_.end() && distance(*nearest) < wanted) {
    taken.splice(taken.end(), idle_, nearest);
  }
  return taken;
}

// By path as well as content, since compilers take two links to one inode for the same header.
fs::path Stager::pooled(const std::string& path, const Blob& blob) {
  const std::string name = Digest::of(path + blob.digest().hex()).hex();
  std::call_once(has_pool_, [this] { pool_.emplace(store_.scratch()); });
  fs::path file = pool_->path() / name;
  if (!fs::exists(file)) {
    create_atomically(file, [&](const fs::path& temporary) {
      if (!blob.file().empty() && fs::file_size(blob.file()) >= bytes_worth_linking) {
        place_with_fixed_time(blob.file(), temporary);
      } else {
        blob.write_to(temporary);
      }
      set_fixed_time(temporary);
    });
  }
  return file;
}

void Stager::change(Copy& copy, const InputFolderPtr& folder) {
  const fs::path& root = copy.root.path();
  const InputFolderPtr old = std::exchange(copy.content, folder);
  const std::set<std::string> old_folders =
      std::exchange(copy.folders, folders_of(folder->selection()));
  if (old) {
    for (const auto* file : old->selection().files) {
      if (!has_same_file(folder, *file)) {
        fs::remove(root / file->first);
      }
    }
  }
  for (const std::string& name : old_folders | std::views::reverse) {
    if (!copy.folders.contains(name)) {
      fs::remove(root / name);
    }
  }
  for (const std::string& name : copy.folders) {
    if (!old_folders.contains(name)) {
      fs::create_directory(root / name);
    }
  }
  for (const auto* file : folder->selection().files) {
    if (!has_same_file(old, *file)) {
      place_with_fixed_time(pooled(file->first, file->second), root / file->first);
    }
  }
}

}  // namespace kbuild
