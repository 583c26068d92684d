#include "store/layer_seal.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "store/record.hpp"
#include "store/store.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

constexpr const char* seal_name = "seal-1";
constexpr mode_t others_write = S_IWGRP | S_IWOTH;
constexpr mode_t any_write = S_IWUSR | others_write;
constexpr mode_t any_execute = S_IXUSR | S_IXGRP | S_IXOTH;

using Status = struct stat;
using OnFolder = std::function<void(const fs::path&)>;
using OnFile = std::function<void(const std::string& path, const Status&)>;

Status status_of(int folder, const char* path) {
  Status status{};
  fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW);
  return status;
}

// A build that compiles waits for this walk, which std::filesystem would make three times as long.
void walk(const fs::path& root, const std::string& prefix, const OnFolder& on_folder,
          const OnFile& on_file) {
  const fs::path folder = root / prefix;
  if (on_folder) {
    on_folder(folder);
  }
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) {
    return;  // The stamp then lacks its files.
  }
  Strings names;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this listing
  while (const dirent* entry = readdir(listing.get())) {
    names.emplace_back(static_cast<const char*>(entry->d_name));
  }
  std::ranges::sort(names);
  for (const std::string& name : names) {
    if (is_bytecode(name)) {
      // A Python outside the sandbox wrote it, no hash covers it, and one inside would run it.
      remove_tree(folder / name);
    } else if (name != "." && name != "..") {
      const Status status = status_of(dirfd(listing.get()), name.c_str());
      // A folder counts only while it is open to others, so that the stamp moves and it is closed.
      if (!S_ISDIR(status.st_mode) || (status.st_mode & others_write) != 0) {
        on_file(prefix + name, status);
      }
      if (S_ISDIR(status.st_mode)) {
        walk(root, prefix + name + "/", on_folder, on_file);
      }
    }
  }
}

// It leaves out the inode, which some file systems do not keep from one moment to the next.
void add_to_stamp(Sha256& stamp, const std::string& path, const Status& status) {
  const std::array<std::int64_t, 6> fields{status.st_size,        status.st_mode,
                                           status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  stamp.update({path.c_str(), path.size() + 1});
  stamp.update({reinterpret_cast<const char*>(fields.data()), sizeof fields});
}

// A list of symbols is named after its library.
bool describes_library(std::string_view path) {
  return path.ends_with(".so") || path.contains(".so.");
}

bool is_program(const Status& status) {
  return S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR) != 0;
}

// The record of a seal for the layer as it is now.
Json look_at(const fs::path& root, const OnFolder& on_folder = {}) {
  Sha256 all;
  Sha256 of_libraries;
  Strings libraries;
  Strings programs;
  walk(root, "", on_folder, [&](const std::string& path, const Status& status) {
    add_to_stamp(all, path, status);
    if (is_program(status)) {
      programs.push_back(path);
    }
    if (describes_library(path)) {
      add_to_stamp(of_libraries, path, status);
      libraries.push_back(path);
    }
  });
  return {{"stamp", all.finish().hex()},
          {"programs", programs},
          {"libraries", libraries},
          {"libraries_stamp", of_libraries.finish().hex()}};
}

void take_write_permission(const fs::path& path) {
  const mode_t mode = status_of(AT_FDCWD, path.c_str()).st_mode;
  const mode_t taken = S_ISDIR(mode) ? others_write : any_write;
  // A change of mode moves the stamp, even if it changes nothing.
  if (!S_ISLNK(mode) && (mode & taken) != 0) {
    chmod(path.c_str(), mode & ~taken);
  }
}

// Whoever changes a layer's modes holds this, so that no stamp is taken halfway.
FileLock lock_modes(const fs::path& folder) { return FileLock::acquire(folder / "root"); }

// They may have been worked out from an edited file.
void remove_notes(const fs::path& folder) {
  for (const fs::path& entry : folder_entries(folder)) {
    const std::string name = entry.filename();
    if (!contains(Strings{"root", "record", "unsandboxed", seal_name}, name) &&
        !name.starts_with(unfinished_prefix)) {
      remove_tree(entry);
    }
  }
}

// Only the hash of the whole is known, so the files' times must tell which differ.
Strings newer_files(const fs::path& folder) {
  const auto later = [](const timespec& a, const timespec& b) {
    return std::pair(a.tv_sec, a.tv_nsec) > std::pair(b.tv_sec, b.tv_nsec);
  };
  const Status seal = status_of(AT_FDCWD, (folder / seal_name).c_str());
  const Status record = status_of(AT_FDCWD, (folder / "record").c_str());
  Strings paths;
  walk(folder / "root", "", {}, [&](const std::string& path, const Status& status) {
    if (later(status.st_mtim, record.st_mtim) ||
        (seal.st_mode != 0 && later(status.st_ctim, seal.st_ctim))) {
      paths.push_back(folder / "root" / path);
    }
  });
  return paths;
}

Error edited(const fs::path& folder) {
  constexpr std::size_t most_named = 10;
  const Strings newer = newer_files(folder);
  const std::string name = read_record(folder / "record")
                               .value_or(Json::object())
                               .value("name", folder.filename().string());
  return Error(
      fmt::format("the store's layer {} is not as kbuild stored it", name),
      {.detail = newer.empty() || newer.size() > most_named
                     ? fmt::format("  a file in {} was changed, added or removed", folder.string())
                     : "  changed: " + join(newer, "\n  changed: "),
       .hint = "save any edit that you need, and run `kbuild store verify --repair`. The next "
               "build fetches the layer again; an imported one must be imported again"});
}

void write_seal(const fs::path& file, const Json& seal) {
  write_record(file, seal);
  take_write_permission(file);
}

}  // namespace

Digest LayerSeal::verify(const OnFolder& on_folder) const {
  const fs::path root = folder_ / "root";
  const fs::path own = folder_ / seal_name;
  const auto is_sealed = [&](const Json& seal) {
    return std::ranges::any_of(std::array{own, spare_}, [&](const fs::path& place) {
      return read_record(place).value_or(Json::object())["stamp"] == seal.at("stamp");
    });
  };
  Json seal = look_at(root, on_folder);
  if (!is_sealed(seal)) {
    if (!fs::is_directory(root)) {
      throw edited(folder_);
    }
    const FileLock lock = lock_modes(folder_);
    restore_programs(folder_);
    close_layer(folder_);
    // The stamp is taken first, so an edit that the hash comes too early for still moves it.
    seal = look_at(root, on_folder);
    if (!is_sealed(seal)) {
      const bool is_intact = is_intact_layer(folder_);
      if (!is_intact || !fs::exists(own)) {
        remove_notes(folder_);
      }
      if (!is_intact) {
        throw edited(folder_);
      }
      write_seal(access(folder_.c_str(), W_OK) == 0 ? own : spare_, seal);
    }
  }
  return Digest::from_hex(seal.at("stamp").get<std::string>()).value();
}

bool LayerSeal::holds_for_libraries() const {
  const Descriptor root(open((folder_ / "root").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  return std::ranges::any_of(std::array{folder_ / seal_name, spare_}, [&](const fs::path& place) {
    const auto seal = read_record(place);
    if (!seal) {
      return false;
    }
    Sha256 stamp;
    for (const std::string& path : seal->value("libraries", Strings{})) {
      add_to_stamp(stamp, path, status_of(root.number(), path.c_str()));
    }
    return stamp.finish().hex() == seal->value("libraries_stamp", "");
  });
}

void LayerSeal::create() const {
  close_layer(folder_);
  write_seal(folder_ / seal_name, look_at(folder_ / "root"));
}

void restore_programs(const fs::path& folder) {
  const Json seal = read_record(folder / seal_name).value_or(Json::object());
  if (!seal.contains("programs")) {
    return;
  }
  const auto programs = seal.at("programs").get<std::set<std::string>>();
  walk(folder / "root", "", {}, [&](const std::string& path, const Status& status) {
    if (S_ISREG(status.st_mode) && is_program(status) != programs.contains(path)) {
      chmod((folder / "root" / path).c_str(),
            is_program(status) ? status.st_mode & ~any_execute : status.st_mode | any_execute);
    }
  });
}

void close_layer(const fs::path& folder) {
  const fs::path root = folder / "root";
  walk(root, "", take_write_permission, [&](const std::string& path, const Status& status) {
    if ((status.st_mode & any_write) != 0) {
      take_write_permission(root / path);
    }
  });
  take_write_permission(folder / ".");
  // The record comes after the files, since its mode tells whether this has been done.
  std::ranges::for_each(folder_entries(folder), take_write_permission);
}

void close_open_layers(const fs::path& layers) {
  for (const fs::path& folder : folder_entries(layers)) {
    const fs::path record = folder / "record";
    const Status status = status_of(AT_FDCWD, record.c_str());
    if ((status.st_mode & any_write) != 0 && (status.st_uid == geteuid() || geteuid() == 0) &&
        access(record.c_str(), W_OK) == 0 && fs::is_directory(folder / "root")) {
      const FileLock lock = lock_modes(folder);
      close_layer(folder);
    }
  }
}

}  // namespace kbuild
