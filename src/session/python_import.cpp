#include "session/python_import.hpp"

#include <fmt/format.h>

#include <ranges>

#include "audit/built_tree.hpp"
#include "audit/registrations.hpp"
#include "release/arch_split.hpp"
#include "session/build.hpp"
#include "spec/inputs.hpp"
#include "spec/source_kind.hpp"
#include "testing/python_environment.hpp"
#include "testing/torch_facts.hpp"
#include "tree/metadata.hpp"
#include "tree/zip_layout.hpp"

namespace kbuild {
namespace {

// The names that Torch's builder takes for generations of GPUs. Each stands before its prefixes.
std::string without_generation_names(std::string list) {
  for (const auto& [name, archs] :
       {std::pair("Kepler+Tesla", "3.7"), std::pair("Kepler", "3.5+PTX"),
        std::pair("Maxwell+Tegra", "5.3"), std::pair("Maxwell", "5.0 5.2+PTX"),
        std::pair("Pascal", "6.0 6.1+PTX"), std::pair("Volta+Tegra", "7.2"),
        std::pair("Volta", "7.0+PTX"), std::pair("Turing", "7.5+PTX"),
        std::pair("Ampere+Tegra", "8.7"), std::pair("Ampere", "8.0 8.6+PTX"),
        std::pair("Ada", "8.9+PTX"), std::pair("Hopper", "9.0+PTX"),
        std::pair("Blackwell+Tegra", "11.0"), std::pair("Blackwell", "10.0 10.3 12.0 12.1+PTX")}) {
    list = replace_all(list, name, archs);
  }
  return list;
}

// A kernel that declares only 8.0 still runs on an 8.6. Nothing if it cannot be built for the GPU.
GpuArchs archs_for_gpu(const Component& kernel, const Compute& compute, const GpuArch& gpu) {
  GpuArchs possible = kernel.archs.empty() ? GpuArchs{gpu} : kernel.archs;
  std::erase_if(possible, [&](const GpuArch& arch) { return !compute.can_build(arch); });
  GpuArchs archs = archs_serving(gpu, {{kernel.name, possible}});
  if (!std::ranges::contains(possible, gpu.processor(), &GpuArch::processor)) {
    std::erase(archs, gpu);
  }
  if (!gpu.has_ptx()) {
    return archs;
  }
  // To ask for PTX is to ask for all later GPUs.
  for (GpuArch& arch : archs) {
    arch = arch.with_ptx(true);
  }
  const bool ptx_serves_all =
      !archs.empty() && std::ranges::none_of(possible, [&](const GpuArch& arch) {
        return arch.processor() == archs.front().processor() && !arch.suffix().empty();
      });
  std::ranges::copy_if(possible, std::back_inserter(archs), [&](const GpuArch& arch) {
    return !ptx_serves_all && arch.capability() > gpu.capability();
  });
  return archs;
}

struct Coverage {
  GpuArchs archs;
  GpuArchs unserved;
};

// Both are empty if the variant has no GPU code.
Coverage cover(const Variant& variant, const GpuArchs& gpus) {
  Coverage coverage;
  if (std::ranges::none_of(variant.kernels, has_gpu_code)) {
    return coverage;
  }
  for (const GpuArch& gpu : gpus) {
    GpuArchs archs;
    for (const Component& kernel : variant.kernels | std::views::filter(has_gpu_code)) {
      append(archs, archs_for_gpu(kernel, variant.target.compute, gpu));
    }
    append(coverage.archs, archs);
    append(coverage.unserved, archs.empty() ? GpuArchs{gpu} : GpuArchs{});
  }
  return coverage;
}

// Torch's builder reads its variable only for GPU code, so no value can fail another build.
GpuArchs listed_archs_for(const Host& host, Backend backend, const ProjectRequest& request) {
  const std::vector<Backend>& asked = request.selection.backends;
  if (!asked.empty() && !contains(asked, backend)) {
    return {};
  }
  try {
    return listed_archs(host, backend);
  } catch (const UsageError&) {
    if (std::ranges::any_of(load_project(request.folder).spec.kernels, has_gpu_code)) {
      throw;
    }
    return {};
  }
}

// An image sets Torch's variable once for all projects, so it may name GPUs that this one lacks.
GpuArchs choose_archs(const Variant& variant, const GpuArchs& listed, const GpuArchs& visible,
                      Reporter& reporter) {
  Coverage seen = cover(variant, visible);
  if (listed.empty()) {
    append(seen.archs, seen.unserved);  // The build then says what is wrong with them.
    return normalized(seen.archs);
  }
  const Coverage named = cover(variant, listed);
  if (!named.unserved.empty()) {
    reporter.warning(fmt::format(
        "{} names {}, for which the spec declares nothing that {} can build; that is left out",
        listed.front().device().torch_archs_variable, join(texts_of(named.unserved), ", "),
        variant.target.compute.name));
  }
  return normalized(named.archs.empty() ? seen.archs : named.archs);
}

OpenProject open_for_runtime(const Host& host, Runtime runtime, const GpuArchs& visible,
                             ProjectRequest& request) {
  Selection& selection = request.selection;
  const bool are_archs_given = !selection.archs.empty();
  GpuArchs listed;
  if (!are_archs_given) {
    listed = listed_archs_for(host, runtime.backend, request);
    selection.archs = listed.empty() ? visible : listed;
  }
  // To name a GPU is to ask for its variant, as in an image that is built without one.
  runtime.has_gpu |= std::ranges::contains(selection.archs, runtime.backend, &GpuArch::backend);
  selection.runtime = runtime;
  OpenProject open = open_project(host, request);
  if (!are_archs_given) {
    selection.archs = choose_archs(open.selected.variants.front(), listed, visible, host.reporter);
  }
  return open;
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
    return parse_arch_list(without_generation_names(*list));
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", device->torch_archs_variable, error.what()),
                     error.parts());
  }
}

OpenProject open_for_torch(const Host& host, const Json& facts, BuildRequest& request) {
  const Runtime runtime = runtime_of(facts);
  return open_for_runtime(host, runtime, gpus_in(facts), request.project);
}

OpenProject open_for_listed_gpus(const Host& host, BuildRequest& request) {
  const std::string python = std::exchange(request.project.for_python, "");
  if (python.empty()) {
    throw UsageError("--torch-arch-list needs --for-python");
  }
  return open_for_runtime(host, inspect_python(host, find_python(host, python)), {},
                          request.project);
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
