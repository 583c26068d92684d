#include "store/store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "store/layer_guard.hpp"
#include "store/layer_seal.hpp"
#include "store/record.hpp"
#include "store/store_place.hpp"
#include "support/error.hpp"
#include "support/home_folder.hpp"

namespace kbuild {
namespace {

// A record without one is from release 0.8 or earlier.
constexpr int record_format = 2;

std::string content_of(const fs::path& tree) {
  KeyHasher key("content 1");
  hash_tree(key, tree);
  return key.finish().hex();
}

}  // namespace

StorePaths StorePaths::from(const Environment& environment) {
  fs::path home;
  if (const auto own = variable(environment, "KBUILD_HOME")) {
    home = *own;
  } else if (const auto cache = variable(environment, "XDG_CACHE_HOME")) {
    home = fs::path(*cache) / "kbuild";
  } else {
    home = home_folder(environment) / ".cache/kbuild";
  }
  return {
      .home = fs::absolute(home),
      .cache = fs::absolute(variable(environment, "KBUILD_CACHE_DIR").value_or(home / "cache"))};
}

Store::Store(const StorePaths& paths)
    : root_(paths.home / "v1"),
      spare_seals_(paths.cache / "v1/seals-1"),
      scratch_(root_),
      guard_(std::make_unique<LayerGuard>()) {}

Store::~Store() = default;

bool Store::has_layer(const Digest& digest) const { return fs::is_directory(layer_root(digest)); }

fs::path Store::layer_root(const Digest& digest) const { return layer_folder(digest) / "root"; }

std::optional<std::uint64_t> Store::layer_size(const Digest& digest) const {
  if (!has_layer(digest)) {
    return std::nullopt;
  }
  const auto record = read_record(layer_folder(digest) / "record");
  return record ? record->at("size").get<std::uint64_t>() : disk_usage(layer_root(digest));
}

bool Store::use_layer(const Digest& digest) {
  std::call_once(closed_layers_, close_open_layers, root_ / "layers");
  return use_folder(layer_folder(digest));
}

bool Store::use_folder(const fs::path& folder) {
  const std::scoped_lock lock(mutex_);
  if (!in_use_.contains(folder)) {
    auto held = FileLock::share_folder(folder);
    if (!held) {
      return false;
    }
    touch(folder);
    in_use_.emplace(folder, std::move(*held));
  }
  return true;
}

LayerSeal Store::seal_of(const Digest& digest) const {
  return {layer_folder(digest), spare_seals_ / digest.hex()};
}

LayerState Store::check_layer(const Digest& digest) const {
  require_exec_store(layer_root(digest));
  return guard_->check(digest, seal_of(digest));
}

void Store::check_libraries(const Digest& digest) const {
  if (const LayerSeal seal = seal_of(digest); !seal.holds_for_libraries()) {
    seal.verify();
  }
}

bool Store::use_intact_layer(const Digest& digest) {
  return use_layer(digest) && is_intact_layer(layer_folder(digest));
}

std::optional<Digest> Store::layer_holding(const fs::path& path) const {
  const fs::path inside = path.lexically_relative(root_ / "layers");
  return inside.empty() ? std::nullopt : Digest::from_hex(inside.begin()->native());
}

bool Store::is_from_earlier_release(const Digest& digest) const {
  const auto record = read_record(layer_folder(digest) / "record");
  return record && !record->contains("format");
}

FileLock Store::lock_layer(const Digest& digest, const std::function<void()>& while_waiting) const {
  require_exec_store(root_);  // Said before a download that would be of no use.
  return FileLock::acquire(root_ / "locks" / digest.hex(), while_waiting);
}

bool Store::is_unsandboxed_layer(const Digest& digest) const {
  return fs::exists(layer_folder(digest) / "unsandboxed");
}

void Store::commit_layer(const Digest& digest, const std::string& name, const fs::path& tree,
                         bool is_unsandboxed) {
  for (const std::string& path : list_files(tree)) {
    set_fixed_time(tree / path);
  }
  const Json record{{"format", record_format},
                    {"name", name},
                    {"size", disk_usage(tree)},
                    {"content", content_of(tree)}};
  // Other builds may be running in a layer that came out the same again.
  if (const fs::path stored = layer_folder(digest);
      read_record(stored / "record").value_or(Json::object()).value("content", "") ==
          record.at("content").get<std::string>() &&
      is_unsandboxed_layer(digest) == is_unsandboxed && use_intact_layer(digest)) {
    write_record(stored / "record", record);
    close_layer(stored);
    return;
  }
  const TempDir staging = scratch();
  const fs::path folder = staging.path() / "layer";
  write_record(folder / "record", record);
  if (is_unsandboxed) {
    write_file(folder / "unsandboxed", "");
  }
  fs::rename(tree, folder / "root");
  LayerSeal(folder, {}).create();
  // A sealed layer is not hashed on use, so the rename must not reach the disk before the data.
  if (syncfs(Descriptor::open(folder, O_RDONLY).number()) != 0) {
    throw errno_error("cannot write the layer " + name);
  }
  fs::create_directories(layer_folder(digest).parent_path());
  // Held from before it appears, so that no collection can take it from its maker.
  const FileLock staged = FileLock::share_folder(folder).value();
  replace_folder(folder, layer_folder(digest));
  // On overlayfs, the earlier folder may have stayed and taken the new files.
  FileLock held = FileLock::share_folder(layer_folder(digest)).value();
  const std::scoped_lock lock(mutex_);
  in_use_.insert_or_assign(layer_folder(digest), std::move(held));
}

bool is_bytecode(const std::string& path) { return (path + "/").contains("__pycache__/"); }

void hash_tree(KeyHasher& key, const fs::path& tree) {
  for (const std::string& path : list_files(tree)) {
    if (is_bytecode(path)) {
      continue;
    }
    key.add("path", path);
    if (fs::is_symlink(tree / path)) {
      key.add("link", fs::read_symlink(tree / path).string());
    } else {
      key.add(is_executable(tree / path) ? "program" : "file", Digest::of_file(tree / path));
    }
  }
}

bool is_intact_layer(const fs::path& folder) {
  try {
    const auto record = read_record(folder / "record");
    return record && record->value("content", "") == content_of(folder / "root");
  } catch (const std::runtime_error&) {
    return false;
  }
}

}  // namespace kbuild
