#include "support/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <random>
#include <set>
#include <thread>

#include "support/error.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

std::string random_name() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}", entropy(), entropy());
}

void create_parent(const fs::path& path) {
  if (path.has_parent_path()) {
    fs::create_directories(path.parent_path());
  }
}

bool try_flock(const Descriptor& file, const fs::path& path) {
  if (flock(file.number(), LOCK_EX | LOCK_NB) == 0) {
    return true;
  }
  if (errno != EWOULDBLOCK) {
    throw errno_error(fmt::format("cannot lock {}", path.string()));
  }
  return false;
}

// Makes the folder `to` equal to `from`, by moving files alone. None is absent meanwhile.
void move_contents(const fs::path& from, const fs::path& to) {
  const auto is_folder = [](const fs::path& path) {
    return fs::is_directory(fs::symlink_status(path));
  };
  for (const fs::path& old : folder_entries(to)) {
    const fs::path next = from / old.filename();
    if (!fs::exists(fs::symlink_status(next)) || is_folder(next) != is_folder(old)) {
      fs::remove_all(old);
    }
  }
  for (const fs::path& next : folder_entries(from)) {
    if (const fs::path place = to / next.filename(); is_folder(place)) {
      move_contents(next, place);
    } else {
      std::error_code failure;
      fs::rename(next, place, failure);
      // overlayfs can refuse to put a hard link in the place of the file that it leads to.
      if (failure && (failure.value() != ESTALE || read_file(next) != read_file(place))) {
        throw fs::filesystem_error("rename", next, place, failure);
      }
    }
  }
}

}  // namespace

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  const Descriptor previous(std::exchange(number_, other.release()));
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    close(number_);
  }
}

Descriptor Descriptor::open(const fs::path& path, int flags) {
  const int number = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (number < 0) {
    throw errno_error(fmt::format("cannot open {}", path.string()));
  }
  return Descriptor(number);
}

std::optional<FileLock> FileLock::try_acquire(const fs::path& path) {
  create_parent(path);
  // NFS locks only what is open for writing.
  Descriptor file = Descriptor::open(path, fs::is_directory(path) ? O_RDONLY : O_RDWR | O_CREAT);
  if (!try_flock(file, path)) {
    return std::nullopt;
  }
  return FileLock(std::move(file));
}

FileLock FileLock::acquire(const fs::path& path, const std::function<void()>& while_waiting) {
  while (true) {
    if (auto lock = try_acquire(path)) {
      return std::move(*lock);
    }
    if (while_waiting) {
      while_waiting();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

std::optional<FileLock> FileLock::share_folder(const fs::path& folder) {
  while (true) {
    Descriptor file(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (file.number() < 0 && (errno == ENOENT || errno == ENOTDIR)) {
      return std::nullopt;
    }
    struct stat held{};
    if (file.number() < 0 || flock(file.number(), LOCK_SH) != 0 ||
        fstat(file.number(), &held) != 0) {
      throw errno_error(fmt::format("cannot lock {}", folder.string()));
    }
    // The previous holder may have moved it away.
    if (struct stat named{}; stat(folder.c_str(), &named) == 0 && named.st_ino == held.st_ino) {
      return FileLock(std::move(file));
    }
  }
}

TempDir::TempDir(const fs::path& parent, std::string_view prefix)
    : path_(parent / (std::string(prefix) + random_name())) {
  fs::create_directories(path_);
}

TempDir::~TempDir() {
  if (!path_.empty()) {
    remove_tree(path_);
  }
}

void read_chunks(const fs::path& path, const std::function<void(std::string_view)>& consume) {
  const Descriptor file = Descriptor::open(path, O_RDONLY);
  std::array<char, 65536> buffer;  // NOLINT(*-member-init): filled by read
  while (true) {
    const ssize_t count = read(file.number(), buffer.data(), buffer.size());
    if (count == 0) {
      return;
    }
    if (count > 0) {
      consume({buffer.data(), static_cast<std::size_t>(count)});
    } else if (errno != EINTR) {
      throw errno_error(fmt::format("cannot read {}", path.string()));
    }
  }
}

std::string read_file(const fs::path& path) {
  std::string bytes;
  read_chunks(path, [&](std::string_view chunk) { bytes += chunk; });
  return bytes;
}

std::string read_file_or_empty(const fs::path& path) {
  try {
    return read_file(path);
  } catch (const Error&) {
    return {};
  }
}

bool write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file.number(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void write_file(const fs::path& path, std::string_view bytes) {
  create_parent(path);
  Descriptor file = Descriptor::open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  if (!write_all(file, bytes) || close(file.release()) != 0) {
    throw errno_error(fmt::format("cannot write {}", path.string()));
  }
}

void create_atomically(const fs::path& path, const std::function<void(const fs::path&)>& fill) {
  create_parent(path);
  const fs::path temporary = path.parent_path() / (std::string(unfinished_prefix) + random_name());
  try {
    fill(temporary);
    fs::rename(temporary, path);
  } catch (...) {
    remove_tree(temporary);
    throw;
  }
}

void write_file_atomically(const fs::path& path, std::string_view bytes) {
  create_atomically(path, [&](const fs::path& temporary) { write_file(temporary, bytes); });
}

void replace_folder(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_EXCHANGE) == 0) {
    return;
  }
  if (fs::exists(fs::symlink_status(to))) {
    std::error_code failure;
    fs::rename(to, from.string() + ".replaced", failure);
    // overlayfs moves no folder that comes from the container's image.
    if (failure == std::errc::cross_device_link) {
      move_contents(from, to);
      return;
    }
    if (failure) {
      throw fs::filesystem_error("rename", to, failure);
    }
  }
  fs::rename(from, to);
}

void remove_tree(const fs::path& path) {
  std::error_code failure;
  fs::remove_all(path, failure);
  if (!failure || !fs::is_directory(fs::symlink_status(path, failure))) {
    return;
  }
  fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, failure);
  for (const auto& entry : fs::directory_iterator(path, failure)) {
    remove_tree(entry.path());
  }
  fs::remove(path, failure);
}

void set_fixed_time(const fs::path& path) {
  // 1980-01-01, the earliest time that a zip file can hold.
  constexpr timespec fixed{.tv_sec = 315532800, .tv_nsec = 0};
  constexpr std::array times{fixed, fixed};
  if (utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0) {
    throw errno_error(fmt::format("cannot set the time of {}", path.string()));
  }
}

bool is_executable(const fs::path& file) {
  return (fs::status(file).permissions() & fs::perms::owner_exec) != fs::perms::none;
}

void touch(const fs::path& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

std::vector<fs::path> folder_entries(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

std::vector<std::string> list_files(const fs::path& folder) {
  std::vector<std::string> paths;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_directory()) {
      paths.push_back(entry.path().lexically_relative(folder).string());
    }
  }
  std::ranges::sort(paths);
  return paths;
}

std::uint64_t disk_usage(const fs::path& folder) {
  std::uint64_t bytes = 0;
  std::set<ino_t> counted;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    struct stat status{};
    if (lstat(entry.path().c_str(), &status) == 0 && counted.insert(status.st_ino).second) {
      bytes += 512 * static_cast<std::uint64_t>(status.st_blocks);
    }
  }
  return bytes;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && stays_inside(relative);
}

bool stays_inside(const fs::path& path) {
  return path.is_relative() && !std::ranges::contains(path, fs::path(".."));
}

std::vector<fs::path> expand_glob(const fs::path& root, std::string_view pattern) {
  std::vector<fs::path> paths{root};
  for (const std::string& part : split(pattern, "/")) {
    std::vector<fs::path> next;
    for (const fs::path& folder : paths) {
      std::error_code not_a_folder;
      for (const auto& entry : fs::directory_iterator(folder, not_a_folder)) {
        if (glob_matches(part, entry.path().filename().string()) && entry.exists()) {
          next.push_back(entry.path());
        }
      }
    }
    paths = std::move(next);
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace kbuild
