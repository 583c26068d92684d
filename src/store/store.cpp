#include "store/store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "store/record.hpp"
#include "support/error.hpp"

namespace kbuild {

StorePaths StorePaths::from(const Environment& environment) {
  fs::path home;
  if (const auto own = variable(environment, "KBUILD_HOME")) {
    home = *own;
  } else if (const auto cache = variable(environment, "XDG_CACHE_HOME")) {
    home = fs::path(*cache) / "kbuild";
  } else if (const auto user = variable(environment, "HOME")) {
    home = fs::path(*user) / ".cache/kbuild";
  } else {
    throw Error("there is no place for the store, since HOME is not set",
                {.hint = "set KBUILD_HOME to a folder with several GB free"});
  }
  return {
      .home = fs::absolute(home),
      .cache = fs::absolute(variable(environment, "KBUILD_CACHE_DIR").value_or(home / "cache"))};
}

bool Store::has_layer(const Digest& digest) const { return fs::is_directory(layer_root(digest)); }

fs::path Store::layer_root(const Digest& digest) const { return layer_folder(digest) / "root"; }

std::optional<std::uint64_t> Store::layer_size(const Digest& digest) const {
  if (!has_layer(digest)) {
    return std::nullopt;
  }
  const auto record = read_record(layer_folder(digest) / "record");
  return record ? record->at("size").get<std::uint64_t>() : disk_usage(layer_root(digest));
}

FileLock Store::lock_layer(const Digest& digest, const std::function<void()>& while_waiting) const {
  return FileLock::acquire(root_ / "locks" / digest.hex(), while_waiting);
}

void Store::commit_layer(const Digest& digest, const std::string& name, const fs::path& tree) {
  for (const std::string& path : list_files(tree)) {
    set_fixed_time(tree / path);
  }
  const TempDir staging = scratch();
  const fs::path folder = staging.path() / "layer";
  write_record(folder / "record", {{"name", name}, {"size", disk_usage(tree)}});
  fs::rename(tree, folder / "root");
  // Layers are not hashed again on use, so the rename must not reach the disk before the data.
  if (syncfs(Descriptor::open(folder, O_RDONLY).number()) != 0) {
    throw errno_error("cannot write the layer " + name);
  }
  fs::create_directories(layer_folder(digest).parent_path());
  replace_folder(folder, layer_folder(digest));
}

}  // namespace kbuild
