#include "toolchain/imports.hpp"

#include <fmt/format.h>

#include "store/record.hpp"
#include "toolchain/fetch.hpp"
#include "toolchain/start_check.hpp"
#include "toolchain/toolchain.hpp"

namespace kbuild {
namespace {

std::string kind_of(const ImportedSdk& facts) {
  return facts.torch ? "torch" : backend_name(facts.backend);
}

Import make_import(const ImportedSdk& facts, const Digest& digest) {
  const std::string name =
      fmt::format("{}-{}-{}", kind_of(facts), facts.torch.value_or(facts.sdk).text(),
                  digest.hex().substr(0, 32));
  return {.facts = facts,
          .layer = std::make_shared<const Layer>(
              Layer{.name = name, .recipe = {.mount = kind_of(facts)}, .digest = digest})};
}

// Links are followed, since they may lead anywhere on the host. Files that are one there, like a
// library and its aliases, stay one here.
class TreeCopier {
 public:
  void copy(const fs::path& from, const fs::path& to) {
    if (!fs::exists(from) || is_bytecode(from.filename())) {
      return;
    }
    const fs::path real = fs::canonical(from);
    if (!fs::is_directory(real)) {
      fs::create_directories(to.parent_path());
      if (const auto [first, is_new] = copies_.emplace(real, to); is_new) {
        fs::copy_file(real, to);
        fs::permissions(to, is_executable(real) ? fs::perms(0755) : fs::perms(0644));
      } else {
        fs::create_hard_link(first->second, to);
      }
    } else if (!contains(open_folders_, real)) {
      open_folders_.push_back(real);
      for (const auto& entry : fs::directory_iterator(from)) {
        copy(entry.path(), to / entry.path().filename());
      }
      open_folders_.pop_back();
    }
  }

 private:
  std::map<fs::path, fs::path> copies_;
  std::vector<fs::path> open_folders_;
};

// Gives the tree the paths that the CMake templates expect.
void finish_layout(const Host& host, const InstalledSdk& sdk, const fs::path& tree) {
  if (sdk.facts.torch) {
    const Layer layer{.name = "of the imported Torch",
                      .recipe = builtin_recipe("torch"),
                      .uses = {LayerResolver().resolve("base")},
                      .digest = Digest::of("")};
    fetch_layers(host, layer.uses, false);
    run_recipe_scripts(host, layer, tree);
  }
  for (const auto& [link, target] : sdk.links) {
    fs::create_symlink(target, tree / link);
  }
}

Digest digest_of_tree(const ImportedSdk& facts, const fs::path& tree) {
  KeyHasher key("import 1");
  key.add("backend", backend_name(facts.backend)).add("sdk", facts.sdk.text());
  hash_tree(key, tree);
  return key.finish();
}

}  // namespace

Import import_sdk(const Host& host, const InstalledSdk& sdk) {
  const TempDir scratch = host.store.scratch();
  const fs::path tree = scratch.path() / "tree";
  TreeCopier copier;
  for (const auto& [path, source] : sdk.parts) {
    throw_if_stopped(host.stop);
    copier.copy(source, tree / path);
  }
  finish_layout(host, sdk, tree);

  ImportedSdk facts = sdk.facts;
  if (!facts.torch) {
    facts.support_layers = check_programs_start(host, sdk, tree);
  }
  Import import = make_import(facts, digest_of_tree(facts, tree));
  const Layer& layer = *import.layer;
  const FileLock lock = host.store.lock_layer(layer.digest, {});
  if (!host.store.use_intact_layer(layer.digest)) {
    host.store.commit_layer(layer.digest, layer.name, tree);
  }
  record_import(host.store, import);
  return import;
}

Json describe_import(const Import& import) {
  const ImportedSdk& facts = import.facts;
  return {{"digest", import.layer->digest.hex()},
          {"torch", facts.torch ? facts.torch->text() : ""},
          {"backend", backend_name(facts.backend)},
          {"sdk", facts.sdk.text()},
          {"layers", facts.support_layers}};
}

std::optional<Import> parse_import(const Json& record) {
  const auto digest = Digest::from_hex(record.value("digest", ""));
  const auto backend = backend_name.parse(record.value("backend", ""));
  const auto sdk = Version::parse(record.value("sdk", ""));
  if (!digest || !backend || !sdk) {
    return std::nullopt;
  }
  return make_import({.torch = Version::parse(record.value("torch", "")),
                      .backend = *backend,
                      .sdk = *sdk,
                      .support_layers = record.value("layers", Strings{})},
                     *digest);
}

void record_import(const Store& store, const Import& import) {
  write_record(store.root() / "imports" / import.layer->name, describe_import(import));
}

std::map<std::string, Import> read_imports(const Store& store) {
  std::map<std::string, Import> imports;
  std::error_code none;
  for (const auto& entry : fs::directory_iterator(store.root() / "imports", none)) {
    const auto import = parse_import(read_record(entry.path()).value_or(Json::object()));
    if (import && store.has_layer(import->layer->digest)) {
      imports.emplace(import->layer->name, *import);
    }
  }
  return imports;
}

}  // namespace kbuild
