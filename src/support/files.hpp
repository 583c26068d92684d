#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kbuild {

namespace fs = std::filesystem;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  static Descriptor open(const fs::path& path, int flags);

  int number() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

// A flock on a file or folder. The kernel drops it when its holder dies, so it never
// goes stale and needs no clock.
class FileLock {
 public:
  // Creates a file at `path` if nothing is there. Calls `while_waiting` repeatedly until the lock
  // is free; that may throw to give up.
  static FileLock acquire(const fs::path& path, const std::function<void()>& while_waiting = {});
  static std::optional<FileLock> try_acquire(const fs::path& path);

  // Excludes those two, but no other sharer. Nothing if there is no such folder.
  static std::optional<FileLock> share_folder(const fs::path& folder);

 private:
  explicit FileLock(Descriptor file) : file_(std::move(file)) {}

  Descriptor file_;
};

// A uniquely named folder that is removed with its contents.
class TempDir {
 public:
  explicit TempDir(const fs::path& parent, std::string_view prefix = "");
  TempDir(TempDir&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  TempDir& operator=(TempDir&&) = delete;
  ~TempDir();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

void read_chunks(const fs::path& path, const std::function<void(std::string_view)>& consume);
std::string read_file(const fs::path& path);
std::string read_file_or_empty(const fs::path& path);

// For callbacks that must not throw. After false, errno says why.
bool write_all(const Descriptor& file, std::string_view bytes);

// Both create missing parent folders.
void write_file(const fs::path& path, std::string_view bytes);
void write_file_atomically(const fs::path& path, std::string_view bytes);

// Starts the names of files that are being written. A killed process may leave one behind.
inline constexpr std::string_view unfinished_prefix = ".kbuild-tmp-";

// Has `fill` create a file under a temporary name, then renames it to `path`.
void create_atomically(const fs::path& path, const std::function<void(const fs::path&)>& fill);

// Puts the folder `from` at `to` in one step where the file system can. Whatever was at `to` ends
// up beside `from`, for the caller to remove.
void replace_folder(const fs::path& from, const fs::path& to);

// Also removes folders that lack write permission.
void remove_tree(const fs::path& path);

// Compilers can see modification times, so every file in a sandbox has this one.
void set_fixed_time(const fs::path& path);

bool is_executable(const fs::path& file);

// Sets the modification time to now, if that is allowed.
void touch(const fs::path& path);

// In no order, and none if there is no such folder.
std::vector<fs::path> folder_entries(const fs::path& folder);

// Sorted paths, relative to `folder`, of everything in it but folders. Follows no links.
std::vector<std::string> list_files(const fs::path& folder);

std::uint64_t disk_usage(const fs::path& folder);

// Both must be absolute and normal.
bool is_within(const fs::path& path, const fs::path& folder);

// Whether `path` is relative and has no "..".
bool stays_inside(const fs::path& path);

// What matches `pattern`, which has no "**", below `root`. Sorted. Unlike a walk of the tree, it
// passes through links such as /opt/rocm/llvm.
std::vector<fs::path> expand_glob(const fs::path& root, std::string_view pattern);

}  // namespace kbuild
