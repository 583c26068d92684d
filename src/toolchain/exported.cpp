#include "toolchain/exported.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "store/record.hpp"
#include "support/archive.hpp"
#include "support/archive_writer.hpp"
#include "support/limits.hpp"
#include "support/shallow_json.hpp"
#include "toolchain/fetch.hpp"
#include "toolchain/imports.hpp"
#include "toolchain/space.hpp"

namespace kbuild {
namespace {

constexpr int format_version = 1;
constexpr const char* manifest_name = "kbuild-toolchains";

std::string content_hash(const fs::path& root) {
  KeyHasher key("exported layer 1");
  hash_tree(key, root);
  return key.finish().hex();
}

// A compiler's paths go through some of them, on to "..".
Strings empty_folders(const fs::path& root) {
  Strings folders;
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    const std::string path = entry.path().lexically_relative(root);
    if (!entry.is_symlink() && entry.is_directory() && !is_bytecode(path) && fs::is_empty(entry)) {
      folders.push_back(path);
    }
  }
  std::ranges::sort(folders);
  return folders;
}

// A fault of the file, as opposed to one of this machine.
class BadFile : public Error {
 public:
  BadFile(const fs::path& file, const std::string& reason)
      : Error(fmt::format("cannot import {}: {}", file.string(), reason),
              {.hint = "nothing was imported. Copy the file again, or write a new one with "
                       "`kbuild toolchain export`"}) {}
};

class Importer {
 public:
  Importer(const Host& host, fs::path file)
      : host_(host), file_(std::move(file)), scratch_(host.store.scratch()) {}

  std::vector<ImportedLayer> run() {
    unpack();
    for (const auto& [digest, entry] : entries_) {
      if (entry.layer.is_new) {
        check(entry);
      }
    }
    std::vector<ImportedLayer> layers;
    for (const auto& [digest, entry] : entries_) {
      const FileLock lock =
          host_.store.lock_layer(entry.layer.digest, [this] { throw_if_stopped(host_.stop); });
      // Another process may have stored it since.
      if (entry.layer.is_new && is_wanted(entry)) {
        host_.store.commit_layer(entry.layer.digest, entry.layer.name, root_of(entry),
                                 entry.is_unsandboxed);
      }
      if (entry.import) {
        record_import(host_.store, *entry.import);
      }
      layers.push_back(entry.layer);
    }
    std::ranges::stable_sort(layers, {}, &ImportedLayer::name);
    return layers;
  }

 private:
  struct Listed {
    ImportedLayer layer;
    std::string content;
    std::uint64_t bytes = 0;
    Strings folders;
    bool is_unsandboxed = false;
    std::optional<Import> import;
  };

  fs::path root_of(const Listed& entry) const {
    return scratch_.path() / entry.layer.digest.hex() / "root";
  }

  bool is_wanted(const Listed& entry) const {
    const Digest& digest = entry.layer.digest;
    return !host_.store.use_intact_layer(digest) ||
           (host_.store.is_unsandboxed_layer(digest) && !entry.is_unsandboxed);
  }

  void unpack() {
    const Phase phase(host_.reporter, "unpacking " + file_.filename().string());
    std::size_t members = 0;
    bool is_in_library = true;
    try {
      unpack_archive(file_, scratch_.path(), [&](const std::string& member) {
        is_in_library = false;
        auto place = place_of(member, members++);
        is_in_library = true;
        return place;
      });
    } catch (const Error& error) {
      if (!is_in_library) {
        throw;
      }
      if (members > 0) {
        throw Error(error.what(), {.hint = "nothing was imported. Unless the disk is full, the "
                                           "file is damaged: copy it again"});
      }
    }
    if (members == 0) {
      throw BadFile(file_, "it is not a file of toolchains");
    }
    if (members == 1) {
      read_manifest();
    }
  }

  std::optional<std::string> place_of(const std::string& member, std::size_t index) {
    throw_if_stopped(host_.stop);
    if (index == 0) {
      if (member != manifest_name) {
        throw BadFile(file_, "it is not a file of toolchains");
      }
      return member;
    }
    if (index == 1) {
      read_manifest();
    }
    const Strings parts = split(member, "/");
    const auto entry =
        parts.size() > 2 && parts[1] == "root" ? entries_.find(parts[0]) : entries_.end();
    if (entry == entries_.end() || is_bytecode(member)) {
      throw BadFile(file_,
                    fmt::format("{} belongs to none of its layers",
                                Json(member).dump(-1, ' ', true, Json::error_handler_t::replace)));
    }
    return entry->second.layer.is_new ? std::optional(member) : std::nullopt;
  }

  void read_manifest() {
    const fs::path path = scratch_.path() / manifest_name;
    const bool is_plain =
        fs::is_regular_file(fs::symlink_status(path)) && fs::file_size(path) <= max_expanded_bytes;
    const std::string bytes = is_plain ? read_file(path) : "";
    try {
      const Json manifest = parse_shallow_json(
          {.path = file_.string(), .text = std::string(unsealed(bytes).value_or(""))});
      if (manifest.at("format") != format_version) {
        throw Error(fmt::format("{} has format version {}, which this kbuild cannot read",
                                file_.string(), manifest.at("format").dump()),
                    {.hint = "upgrade kbuild"});
      }
      for (const Json& record : manifest.at("layers").get_ref<const Json::array_t&>()) {
        Listed entry = read_entry(record);
        entries_.emplace(entry.layer.digest.hex(), std::move(entry));
      }
    } catch (const Json::exception&) {
      throw BadFile(file_, "its list of layers is damaged");
    }
    prepare_folders();
  }

  Listed read_entry(const Json& record) const {
    const auto digest = Digest::from_hex(record.at("digest").get<std::string>());
    const std::string name = record.at("name");
    if (!digest || !match(name, "[A-Za-z0-9][-A-Za-z0-9_.+]{0,99}")) {
      throw BadFile(file_, "its list of layers is damaged");
    }
    Listed entry{.layer = {.name = name, .digest = *digest},
                 .content = record.at("content"),
                 .bytes = std::min(record.at("bytes").get<std::uint64_t>(), max_archive_bytes),
                 .folders = record.at("folders"),
                 .is_unsandboxed = record.value("unsandboxed", false)};
    entry.layer.is_new = is_wanted(entry);
    if (record.contains("import")) {
      entry.import = parse_import(record.at("import"));
      const Recipes recipes = builtin_recipes();
      if (!entry.import || entry.import->layer->digest != *digest ||
          !std::ranges::all_of(entry.import->facts.support_layers,
                               [&](const auto& layer) { return recipes.contains(layer); })) {
        throw BadFile(file_, fmt::format("its record of the SDK {} is not valid", name));
      }
    }
    return entry;
  }

  // Before any link exists that a folder could be made through.
  void prepare_folders() const {
    std::uint64_t needed = 0;
    UnpackedSize size(file_.filename());
    for (const auto& [digest, entry] : entries_) {
      if (!entry.layer.is_new) {
        continue;
      }
      needed += entry.bytes;
      fs::create_directories(root_of(entry));
      for (const std::string& folder : entry.folders) {
        if (!stays_inside(folder) || folder.contains('\0')) {
          throw BadFile(file_, fmt::format("a folder of {} leaves that layer", entry.layer.name));
        }
        size.add_file(0);
        fs::create_directories(root_of(entry) / folder);
      }
    }
    require_space(host_.store, needed);
  }

  void check(const Listed& entry) const {
    const Phase phase(host_.reporter, "checking " + entry.layer.name);
    throw_if_stopped(host_.stop);
    const fs::path root = root_of(entry);
    const std::size_t files = list_files(root).size();
    remove_escaping_links(root);
    if (list_files(root).size() != files) {
      throw BadFile(file_, fmt::format("a link in {} leaves that layer", entry.layer.name));
    }
    if (content_hash(root) != entry.content) {
      throw BadFile(file_, fmt::format("the layer {} is damaged", entry.layer.name));
    }
  }

  const Host& host_;
  fs::path file_;
  TempDir scratch_;
  std::map<std::string, Listed> entries_;  // By digest.
};

}  // namespace

void export_layers(const Host& host, std::vector<LayerPtr> layers, const fs::path& file) {
  std::ranges::sort(layers, {}, &Layer::digest);
  const auto imports = read_imports(host.store);
  const TempDir scratch = host.store.scratch();
  std::vector<std::pair<std::string, fs::path>> members{
      {manifest_name, scratch.path() / manifest_name}};
  Json entries = Json::array();
  std::uint64_t total = 0;
  for (const LayerPtr& layer : layers) {
    const Phase phase(host.reporter, "checking " + layer->name);
    throw_if_stopped(host.stop);
    const fs::path root = host.store.layer_root(layer->digest);
    if (!is_intact_layer(root.parent_path())) {
      throw Error(fmt::format("the store's layer {} is damaged", layer->name),
                  {.hint = "run `kbuild store verify --repair`, then export again"});
    }
    std::uint64_t bytes = 0;
    for (const std::string& path : list_files(root)) {
      if (!is_bytecode(path)) {
        members.emplace_back(fmt::format("{}/root/{}", layer->digest.hex(), path), root / path);
        bytes += fs::is_symlink(root / path) ? 0 : fs::file_size(root / path);
      }
    }
    total += bytes;
    entries.push_back({{"name", layer->name},
                       {"digest", layer->digest.hex()},
                       {"content", content_hash(root)},
                       {"bytes", bytes},
                       {"folders", empty_folders(root)}});
    if (host.store.is_unsandboxed_layer(layer->digest)) {
      entries.back()["unsandboxed"] = true;
    }
    if (const auto import = imports.find(layer->name); import != imports.end()) {
      entries.back()["import"] = describe_import(import->second);
    }
  }
  if (total > max_archive_bytes || members.size() > max_archive_files) {
    throw Error(fmt::format("these toolchains hold over {} or {} files",
                            format_bytes(max_archive_bytes), max_archive_files),
                {.hint = "export them in parts, with --backend or --variant"});
  }
  write_record(members.front().second, {{"format", format_version}, {"layers", entries}});
  host.reporter.expect(1);
  Activity activity(host.reporter, "write " + file.filename().string());
  create_atomically(file, [&](const fs::path& unfinished) {
    write_disk_archive(unfinished, members, [&](std::uint64_t bytes) {
      throw_if_stopped(host.stop);
      activity.transferred(bytes, total);
    });
  });
  activity.finish(Outcome::done);
}

std::vector<ImportedLayer> import_layers(const Host& host, const fs::path& file) {
  return Importer(host, file).run();
}

}  // namespace kbuild
