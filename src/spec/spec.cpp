#include "spec/spec.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/component.hpp"
#include "spec/extension.hpp"
#include "spec/general.hpp"
#include "spec/secrets.hpp"

namespace kbuild {
namespace {

std::vector<const Node*> framework_tables(const Node& document) {
  std::vector<const Node*> tables;
  for (const Node& entry : document.entries()) {
    if (framework_name.parse(entry.key)) {
      tables.push_back(&entry);
    }
  }
  return tables;
}

Strings read_python_extensions(const Node& table) {
  if (table.find("pyext") == nullptr) {
    return {"py", "pyi"};
  }
  for (const Node& item : table.items_at("pyext")) {
    if (!match(item.text(), "[^./*][^/*]*")) {
      item.reject(fmt::format("'{}' is not a file extension", item.text()),
                  R"(write it without a dot, like "json")");
    }
  }
  return table.texts_at("pyext");
}

void read_stable_abi(const Node& torch, int edition, Spec& spec) {
  const Node* abi = torch.find("stable-abi");
  if (abi == nullptr) {
    return;
  }
  const bool per_backend = abi->kind == Node::Kind::table;
  require_edition(torch, "stable-abi", edition, per_backend ? 5 : 4);
  Node versions = *abi;
  if (per_backend) {
    for (Node& entry : versions.children) {
      const std::string lower = to_lower(entry.key);
      entry.key = versions.find(lower) == nullptr ? lower : entry.key;
    }
    versions.allow_only(backend_name.all());
  }
  for (const Backend backend : spec.backends) {
    if (const Node* version = per_backend ? versions.find(backend_name(backend)) : abi) {
      spec.stable_abi.emplace(backend, version->version().series());
    }
  }
}

void read_torch(const Node& table, int edition, Spec& spec) {
  Strings keys{"src", "include", "pyext"};
  append(keys, edition == 1 ? Strings{"universal"}
                            : Strings{"cxx-flags", "minver", "maxver", "stable-abi"});
  table.allow_only(keys);
  spec.torch_versions = read_range(table, "minver", "maxver");
  read_stable_abi(table, edition, spec);
}

void read_noarch(const Node& table, Spec& spec) {
  // kernel-builder's parser takes underscores here and its manual shows dashes, so both work.
  Strings keys{"pyext"};
  for (const DeviceTraits& device : all_devices()) {
    append(keys, {device.archs_key, replace_all(device.archs_key, "-", "_")});
  }
  table.allow_only(keys);
  for (const DeviceTraits& device : all_devices()) {
    GpuArchs archs = read_archs(table, device.archs_key, device.backend);
    append(archs, read_archs(table, replace_all(device.archs_key, "-", "_"), device.backend));
    if (!archs.empty()) {
      spec.noarch_archs[device.backend] = normalized(archs);
    }
  }
}

void read_mlx(const Node& document, int edition, const Spec& spec) {
  require_edition(document, "mlx-noarch", edition, 6);
  document.require("mlx-noarch").allow_only({"pyext"});
  if (spec.backends != std::vector{Backend::metal}) {
    document.require("general")
        .require("backends")
        .reject("[mlx-noarch] is for Metal alone", R"(write backends = ["metal"])");
  }
}

void read_framework(const Node& document, int edition, Spec& spec) {
  const auto tables = framework_tables(document);
  const std::string hint = "have exactly one of [" + join(framework_name.all(), "], [") + "]";
  if (tables.size() > 1) {
    tables[1]->reject_key(
        fmt::format("[{}] cannot stand beside [{}]", tables[1]->key, tables[0]->key), hint);
  }
  if (tables.empty()) {
    if (edition > 3 || document.find("kernel") != nullptr) {
      document.require("general").reject_key("the spec has no framework table", hint);
    }
    spec.framework = Framework::torch_noarch;
    spec.python_extensions = read_python_extensions(Node{});
    return;
  }
  const Node& table = *tables[0];
  spec.framework = framework_name.parse(table.key).value_or(Framework::torch);
  switch (spec.framework) {
    case Framework::torch:
      read_torch(table, edition, spec);
      break;
    case Framework::torch_noarch:
      read_noarch(table, spec);
      break;
    case Framework::tvm_ffi:
      table.allow_only({"src", "include", "pyext", "cxx-flags"});
      if (edition < 6) {
        table.require("src");
      }
      break;
    case Framework::library:
      table.allow_only({"src", "include", "cxx-flags"});
      if (spec.layout == BuildLayout::zip) {
        document.require("general")
            .require("build-layout")
            .reject("a [library] has no Python package to put in a zip file", "remove this key");
      }
      break;
    case Framework::mlx_noarch:
      read_mlx(document, edition, spec);
      break;
    case Framework::torch_extension:
      read_extension(document, edition, spec);
      return;
  }
  spec.python_extensions = read_python_extensions(table);
  if (!is_noarch(spec.framework)) {
    spec.binding = read_sources(table);
  }
}

void read_kernels(const Node& tables, int edition, Spec& spec) {
  for (const Node& table : tables.entries()) {
    if (is_noarch(spec.framework)) {
      table.reject_key(fmt::format("[{}] compiles nothing, so it cannot have kernels",
                                   framework_name(spec.framework)),
                       "use [torch] instead, or remove this table");
    }
    for (Component& component :
         spec.is_extension() ? std::vector{read_module_part(table)} : read_kernel(table, edition)) {
      if (std::ranges::contains(spec.kernels, component.name, &Component::name)) {
        table.reject_key(fmt::format("two kernels are named {}", component.name), "rename one");
      }
      if (component.is_rust && spec.framework != Framework::tvm_ffi) {
        table.require("language")
            .reject("a Rust kernel needs the framework [tvm-ffi]",
                    "use that table, or a C++ language");
      }
      spec.kernels.push_back(std::move(component));
    }
  }
  std::ranges::sort(spec.kernels, {}, &Component::name);
}

// Editions 1 and 2 do not list their backends.
void infer_backends(const Node& document, int edition, Spec& spec) {
  const Node* universal = document.table_at(edition == 1 ? "torch" : "general").find("universal");
  if (universal != nullptr && universal->boolean()) {
    spec.backends = {Backend::cpu,   Backend::cuda,   Backend::rocm, Backend::cann,
                     Backend::metal, Backend::neuron, Backend::xpu};
    spec.kernels.clear();
    return;
  }
  for (const Component& kernel : spec.kernels) {
    append_missing(spec.backends, {kernel.backend});
  }
  if (spec.backends.empty()) {
    document.require("general").require("backends");
  }
}

}  // namespace

Strings texts_of(const std::vector<Entry>& entries) {
  Strings texts;
  for (const Entry& entry : entries) {
    texts.push_back(entry.text);
  }
  return texts;
}

int edition_of(const Node& document) {
  const Node& general = document.table_at("general");
  if (const Node* edition = general.find("edition")) {
    if (edition->number() < 5 || edition->number() > newest_edition) {
      edition->reject(
          fmt::format("unknown edition {}", edition->number()),
          edition->number() < 5
              ? "remove the key, which editions before 5 do not have"
              : fmt::format("upgrade kbuild; this one reads up to edition {}", newest_edition));
    }
    return static_cast<int>(edition->number());
  }
  const auto has = [&](std::string_view key) { return general.find(key) != nullptr; };
  if (has("version") && has("license") && !framework_tables(document).empty()) {
    return 4;
  }
  if (has("backends") || has("version") || has("license")) {
    return 3;
  }
  const bool kernels_name_backend =
      std::ranges::any_of(document.table_at("kernel").entries(),
                          [](const Node& table) { return table.find("backend") != nullptr; });
  return kernels_name_backend || general.entries().size() > 1 ? 2 : 1;
}

Spec read_spec(const Node& document) {
  reject_secrets(document);
  Strings keys{"general", "kernel"};
  append(keys, framework_name.all());
  document.allow_only(keys);

  const int edition = edition_of(document);
  Spec spec;
  read_general(document.require("general"), edition, spec);
  read_framework(document, edition, spec);
  read_kernels(document.table_at("kernel"), edition, spec);
  if (edition < 3) {
    infer_backends(document, edition, spec);
  }
  std::ranges::sort(spec.backends);
  return spec;
}

}  // namespace kbuild
