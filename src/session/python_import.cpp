#include "session/python_import.hpp"

#include <fmt/format.h>

#include <ranges>

#include "audit/built_tree.hpp"
#include "audit/registrations.hpp"
#include "release/arch_split.hpp"
#include "session/build.hpp"
#include "spec/inputs.hpp"
#include "spec/source_kind.hpp"
#include "testing/torch_facts.hpp"
#include "tree/metadata.hpp"
#include "tree/zip_layout.hpp"

namespace kbuild {
namespace {

// A kernel that declares only 8.0 still runs on an 8.6. Nothing if the variant has no GPU code.
GpuArchs archs_for_gpus(const Variant& variant, const GpuArchs& gpus) {
  GpuArchs archs;
  for (const Component& kernel : variant.kernels | std::views::filter(has_gpu_code)) {
    for (const GpuArch& gpu : gpus) {
      GpuArchs serving = archs_serving(gpu, {{kernel.name, kernel.archs}});
      if (serving.size() > 1) {
        std::erase(serving, gpu);
      }
      append(archs, serving);
    }
  }
  return normalized(archs);
}

// There are 256 locks, so that edits leave no trail of lock files.
FileLock lock_sources(const Host& host, const Project& project) {
  KeyHasher key("import 1");
  hash_files(key, inputs_of(project));
  const Phase phase(host.reporter, "waiting for another process that is building this");
  return host.store.lock_layer(Digest::of("import " + key.finish().hex().substr(0, 2)),
                               [&] { throw_if_stopped(host.stop); });
}

Json describe_library(const std::string& path, const Blob& file, const std::string& module,
                      const Json& metadata) {
  const std::string id = metadata.at("id");
  Json library{{"file", path},
               {"module", module},
               {"digest", file.digest().hex()},
               {"namespaces", Json::array()}};
  const std::string own_name = module.empty() ? id : split(module, ".").back();
  for (const auto& [name, is_fragment] : operator_namespaces(ElfFile(file), own_name)) {
    if (!name.contains(id)) {
      library["namespaces"].push_back({{"name", name}, {"is_fragment", is_fragment}});
    }
  }
  return library;
}

// What an extension installs at the top, and which of those stands for it.
Json describe_top_level(const Spec& spec, const FileSet& files, const std::string& first_module) {
  Strings names;
  Strings packages;
  for (const std::string& path : keys_of(files)) {
    if (const auto top = match(path, R"(([A-Za-z_][A-Za-z0-9_]*)(/.*|\.[^/]*)?\.(py|so))")) {
      append_missing(names, {top->front()});
      append_missing(packages, path.contains('/') ? Strings{top->front()} : Strings{});
    }
  }
  std::string main = split(first_module, ".").front();
  if (contains(names, spec.module)) {
    main = spec.module;
  } else if (packages.size() == 1) {
    main = packages.front();
  }
  return {{"names", names}, {"main", main}};
}

}  // namespace

Runtime runtime_of(const Json& facts) {
  const auto runtime = runtime_in(facts);
  if (!runtime) {
    throw Error("cannot learn which Torch this Python has", {.detail = facts.dump()});
  }
  return *runtime;
}

GpuArchs listed_archs(const Host& host, Backend backend) {
  const DeviceTraits* device = device_of(backend);
  const auto list =
      device == nullptr ? std::nullopt : variable(host.environment, device->torch_archs_variable);
  if (!list || *list == "native") {
    return {};
  }
  try {
    return parse_arch_list(*list);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", device->torch_archs_variable, error.what()),
                     error.parts());
  }
}

OpenProject open_for_torch(const Host& host, const Json& facts, BuildRequest& request) {
  Selection& selection = request.project.selection;
  Runtime runtime = runtime_of(facts);
  const bool are_archs_given = !selection.archs.empty();
  if (!are_archs_given) {
    selection.archs = listed_archs(host, runtime.backend);
  }
  if (selection.archs.empty()) {
    selection.archs = gpus_in(facts);
  }
  // To name a GPU is to ask for its variant, as in an image that is built without one.
  runtime.has_gpu |= std::ranges::contains(selection.archs, runtime.backend, &GpuArch::backend);
  selection.runtime = runtime;
  OpenProject open = open_project(host, request.project);
  if (!are_archs_given) {
    selection.archs = archs_for_gpus(open.selected.variants.front(), selection.archs);
  }
  return open;
}

fs::path build_one(const Host& host, OpenProject open, const BuildRequest& request) {
  if (open.project.spec.framework == Framework::library) {
    throw Error("a [library] has no Python module", {.hint = "use `kbuild build`"});
  }
  const BuildOutcome outcome = build_variants(host, std::move(open), request);
  if (!outcome.succeeded) {
    throw Error(outcome.variants.empty() ? "there is no variant to build"
                                         : outcome.variants.front().reason);
  }
  return outcome.variants.front().path;
}

Json build_for_import(const Host& host, OpenProject open, const BuildRequest& request) {
  const Spec spec = open.project.spec;
  const FileLock lock = lock_sources(host, open.project);
  const fs::path folder = fs::absolute(build_one(host, std::move(open), request));

  const Json metadata = read_metadata(folder);
  const FileSet files = read_variant_folder(folder);
  write_files(importable({}, metadata), folder);
  Json built{{"id", metadata.at("id")},
             {"digest", Digest::of(metadata.at("digest").dump()).hex()},
             {"folder", folder},
             {"prebuilt", Json::object()},
             {"backend", metadata.at("backend").at("type")},
             {"needs_client", !metadata.at("kernel-depends").empty()},
             {"top_level", nullptr},
             {"libraries", Json::array()}};
  const auto modules = extension_modules(metadata);
  for (const auto& [module, path] : modules) {
    built["libraries"].push_back(describe_library(path, files.at(path), module, metadata));
  }
  if (spec.is_extension()) {
    built["top_level"] = describe_top_level(spec, files, modules.begin()->first);
  }
  for (const auto& [path, file] : files) {
    if (!is_shared_library_name(path) || contains(modules | std::views::values, path)) {
      continue;
    }
    if (spec.is_extension()) {
      built["prebuilt"][fs::path(path).filename()] = file.digest().hex();
    } else if (path.starts_with(metadata.at("id").get<std::string>())) {
      built["libraries"].push_back(describe_library(path, file, "", metadata));
    }
  }
  return built;
}

}  // namespace kbuild
