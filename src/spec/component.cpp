#include "spec/component.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/flags.hpp"

namespace kbuild {
namespace {

void reject_control_characters(const Node& node) {
  const auto found =
      std::ranges::find_if(node.text(), [](unsigned char byte) { return byte < 0x20; });
  if (found == node.text().end()) {
    return;
  }
  const std::size_t escape = std::string_view("\a\b\t\n\v\f\r\x1b").find(*found);
  node.reject(
      fmt::format("{} must be free of line breaks and other control characters", node.path),
      escape == std::string_view::npos
          ? fmt::format("remove the character U+{:04X}", static_cast<int>(*found))
          : fmt::format(R"(in double quotes, \{} is such a character; write '/' between folders)",
                        std::string_view("abtnvfre").at(escape)));
}

Component read_kernel_sources(const Node& table, Backend backend) {
  table.require("src");
  Component component = read_sources(table);
  component.backend = backend;
  for (const Node& item : table.items_at("depends")) {
    component.depends.push_back({.text = to_lower(item.text()), .where = item.where});
  }
  if (const DeviceTraits* device = device_of(backend)) {
    component.archs = read_archs(table, device->archs_key, backend);
    component.gpu_flags = read_flags(table, device->flags_key);
    component.oldest_sdk = table.version_at("cuda-minver").transform(&Version::series);
  } else if (backend == Backend::xpu) {
    component.gpu_flags = read_flags(table, "sycl-flags");
  }
  return component;
}

// The keys of each kind of table, by its `language` in edition 6.
std::map<std::string, Strings> keys_by_language() {
  std::map<std::string, Strings> keys{{"cpp-cpu", {}},
                                      {"cpp-cuda", {"cuda-minver"}},
                                      {"cpp-metal", {}},

                                      {"cpp-xpu", {"sycl-flags"}},
                                      {"rust-cpu", {}},
                                      {"rust-cuda-oxide", {"cuda-capabilities"}},
                                      {"rust-cutile", {"tileiras-minver"}}};
  for (const DeviceTraits& device : all_devices()) {
    Strings& own = keys["cpp-" + backend_name(device.backend)];
    own.insert(own.begin(), {device.archs_key, device.flags_key});
  }
  for (auto& [language, own] : keys) {
    append(own, language.starts_with("rust-") ? Strings{"src", "cargo-manifest"}
                                              : Strings{"src", "depends", "include", "cxx-flags"});
  }
  return keys;
}

// Before edition 6 the key is `backend`, and names only what follows "cpp-".
std::string read_language(const Node& table, int edition, const Strings& more_keys = {}) {
  const std::string key = edition < 6 ? "backend" : "language";
  const std::string prefix = edition < 6 ? "cpp-" : "";
  if (const Node* stray = table.find(edition < 6 ? "language" : "backend")) {
    stray->reject_key(
        fmt::format("in edition {}, a kernel has '{}' and not '{}'", edition, key, stray->key),
        edition < 6 ? "set edition = 6 in [general], and give every kernel a language"
                    : fmt::format(R"(write language = "cpp-{}")", stray->text()));
  }
  std::map<std::string, Strings> kinds;
  Strings keys{key};
  append(keys, more_keys);
  for (const auto& [language, own] : keys_by_language()) {
    if (language.starts_with(prefix)) {
      kinds.emplace(language.substr(prefix.size()), own);
      append_missing(keys, own);
    }
  }
  table.allow_only(keys);
  const std::string kind = table.require(key).one_of(
      keys_of(kinds), edition < 6 ? "backend for compiled kernels" : "language");
  for (const auto& [other, own] : kinds) {
    for (const Node& entry : table.entries()) {
      if (contains(own, entry.key) && !contains(kinds.at(kind), entry.key)) {
        entry.reject_key(fmt::format("'{}' is not a key of a {} kernel", entry.key, kind),
                         fmt::format("it belongs in a table whose {} is \"{}\"", key, other));
      }
    }
  }
  return prefix + kind;
}

// kbuild compiles no Rust, so it keeps only what tells which backend to skip.
Component read_rust_kernel(const Node& table, const std::string& language) {
  table.require("src");
  read_path(table.require("cargo-manifest"));
  if (language == "rust-cutile" && table.require("tileiras-minver").version() < Version(13, 2)) {
    table.require("tileiras-minver")
        .reject("cuTile came with CUDA 13.2", R"(write "13.2" or later)");
  }
  Component component = read_sources(table);
  component.backend = language == "rust-cpu" ? Backend::cpu : Backend::cuda;
  component.archs = read_archs(table, "cuda-capabilities", Backend::cuda);
  component.is_rust = true;
  return component;
}

std::vector<Component> read_first_edition_kernel(const Node& table) {
  table.allow_only({"depends", "src", "include", "cuda-capabilities", "rocm-archs", "language"});
  table.require("depends");
  const Node* node = table.find("language");
  const std::string language =
      node != nullptr ? node->one_of({"cuda", "cuda-hipify", "metal"}, "language") : "cuda";
  std::vector components{
      read_kernel_sources(table, language == "metal" ? Backend::metal : Backend::cuda)};
  if (language == "cuda-hipify") {
    components.push_back(read_kernel_sources(table, Backend::rocm));
    components.back().name += "_rocm";
  }
  return components;
}

}  // namespace

std::string read_path(const Node& node) {
  reject_control_characters(node);
  const std::string& text = node.text();
  if (text.contains('\\')) {
    node.reject(fmt::format("the path '{}' holds a backslash", text),
                fmt::format("write '{}'", replace_all(text, "\\", "/")));
  }
  std::string path = fs::path(text).lexically_normal().string();
  if (!stays_inside(path)) {
    node.reject(fmt::format("the path '{}' leaves the project", text),
                "move the file into the project, and name it relative to the project's root");
  }
  if (path.ends_with('/')) {
    path.pop_back();
  }
  return path.empty() ? "." : path;
}

std::vector<Entry> read_paths(const Node& table, std::string_view key) {
  std::vector<Entry> paths;
  for (const Node& item : table.items_at(key)) {
    paths.push_back({.text = read_path(item), .where = item.where});
  }
  return paths;
}

std::vector<Entry> read_flags(const Node& table, std::string_view key) {
  std::vector<Entry> flags;
  for (const Node& item : table.items_at(key)) {
    reject_control_characters(item);
    const std::string& flag = item.text();
    if (flag.empty()) {
      item.reject("a flag cannot be empty", "remove it");
    }
    flags.push_back({.text = flag, .where = item.where});
    require_portable_flag(flags.back());
  }
  return flags;
}

GpuArchs read_archs(const Node& table, std::string_view key, Backend backend) {
  GpuArchs archs;
  for (const Node& item : table.items_at(key)) {
    const auto arch = GpuArch::parse(as_capability(item.text_or_number()));
    if (!arch || arch->backend() != backend) {
      const DeviceTraits& device = *device_of(backend);
      item.reject(fmt::format("'{}' is not a {} architecture", item.scalar, device.title),
                  "write it like " + device.arch_examples);
    }
    archs.push_back(*arch);
  }
  if (const Node* list = table.find(key); list != nullptr && archs.empty()) {
    list->reject(fmt::format("{} is empty", list->path), "remove the key to get the defaults");
  }
  return normalized(archs);
}

Component read_sources(const Node& table) {
  return {.name = table.path,
          .where = table.key_where,
          .sources = read_paths(table, "src"),
          .includes = read_paths(table, "include"),
          .cxx_flags = read_flags(table, "cxx-flags")};
}

std::vector<Component> read_kernel(const Node& table, int edition) {
  if (edition == 1) {
    return read_first_edition_kernel(table);
  }
  const std::string language = read_language(table, edition);
  if (language.starts_with("rust-")) {
    return {read_rust_kernel(table, language)};
  }
  table.require("depends");
  return {read_kernel_sources(table, backend_name.parse(language.substr(4)).value())};
}

Component read_module_part(const Node& table) {
  read_language(table, newest_edition, {"module", "link-flags", "libraries", "hipify"});
  const std::string language =
      table.require("language").one_of({"cpp-cpu", "cpp-cuda", "cpp-rocm"}, "language of a module");
  Component part = read_kernel_sources(table, backend_name.parse(language.substr(4)).value());
  const Node& module = table.require("module");
  part.module = module.text();
  if (!match(part.module, R"([A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*)")) {
    module.reject(fmt::format("'{}' cannot name a module", part.module),
                  "write it as it is imported, like package._C");
  }
  part.link_flags = read_flags(table, "link-flags");
  part.libraries = read_paths(table, "libraries");
  const DeviceTraits* device = device_of(part.backend);
  part.hipify = device != nullptr && device->converts_cuda;
  if (const Node* hipify = table.find("hipify")) {
    if (!part.hipify) {
      hipify->reject_key("only sources for ROCm are hipified", "remove this key");
    }
    part.hipify = hipify->boolean();
  }
  return part;
}

}  // namespace kbuild
