#include "exec/stager.hpp"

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

}  // namespace

Stager::Lease::Lease(Stager& stager, InputFolderPtr folder)
    : stager_(stager), folder_(std::move(folder)) {
  {
    const std::scoped_lock lock(stager_.mutex_);
    if (auto idle = stager_.idle_.extract(folder_)) {
      copy_ = std::move(idle.mapped());
      return;
    }
  }
  copy_ = stager_.stage(*folder_);
}

Stager::Lease::~Lease() {
  if (folder_->files().size() >= files_worth_keeping) {
    const std::scoped_lock lock(stager_.mutex_);
    stager_.idle_.emplace(folder_, std::move(copy_));
  }
}

// By path as well as content, since compilers take two links to one inode for the same header.
fs::path Stager::pooled(const std::string& path, const Blob& blob) {
  const std::string name = Digest::of(path + blob.digest().hex()).hex();
  const std::scoped_lock lock(mutex_);
  if (!pool_) {
    pool_.emplace(store_.scratch());
  }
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

std::unique_ptr<Stager::Copy> Stager::stage(const InputFolder& folder) {
  auto copy = std::make_unique<Copy>(store_.scratch());
  for (const auto& [path, blob] : folder.files()) {
    const std::string parent = fs::path(path).parent_path();
    if (copy->folders.insert(parent).second) {
      fs::create_directories(copy->root.path() / parent);
    }
    place_with_fixed_time(pooled(path, blob), copy->root.path() / path);
  }
  return copy;
}

}  // namespace kbuild
