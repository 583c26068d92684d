#include "session/source_audit.hpp"

#include "audit/built_tree.hpp"
#include "audit/capture_lint.hpp"
#include "audit/openmp_lint.hpp"
#include "audit/package_files.hpp"
#include "audit/pybind_lint.hpp"
#include "audit/python_checks.hpp"
#include "audit/rocm_torch.hpp"
#include "audit/variant_audit.hpp"
#include "toolchain/fetch.hpp"
#include "tree/provenance.hpp"
#include "tree/zip_layout.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

// The pinned Python if the store has it, else the host's, and a download only as a last resort.
Findings check_with_any_python(const Host& host, const Toolchain& pinned,
                               const PythonPackage& package, const SparePython& spare) {
  const auto with_pinned = [&] {
    fetch_layers(host, pinned.layers, spare.offline);
    return check_python(host, pinned, package);
  };
  const auto with_own = [&] {
    const fs::path python = spare.python.empty() ? find_python(host, "python3") : spare.python;
    Findings findings = check_python(host, python, package);
    // The host's Python may be older than the syntax.
    if (std::ranges::contains(findings, "python-syntax", &Finding::check)) {
      try {
        return with_pinned();
      } catch (const Error&) {
        throw_if_stopped(host.stop);
      }
    }
    return findings;
  };
  std::array<std::function<Findings()>, 2> attempts{with_pinned, with_own};
  if (folders_of(pinned, host.store).empty()) {
    std::ranges::reverse(attempts);
  }
  Strings failures;
  for (const auto& attempt : attempts) {
    try {
      return attempt();
    } catch (const Interrupted&) {
      throw;
    } catch (const std::runtime_error& error) {
      failures.emplace_back(error.what());
    }
  }
  return {{.check = "unverified-python",
           .severity = Severity::note,
           .message = "no Python could read the package: " + join(failures, "; "),
           .file = package.prefix,
           .folder = package.folder}};
}

}  // namespace

Findings audit_sources(const Host& host, const PinnedProject& pinned,
                       const std::optional<SparePython>& spare) {
  const Phase phase(host.reporter, "checking the sources");
  const Project& project = pinned.project;
  Findings findings = check_capture(project);
  append(findings, check_openmp(project));
  append(findings, check_pybind_binding(project));
  if (has_kernel_package(project.spec)) {
    const PythonPackage package = package_of(project);
    append(findings, check_unshipped(project, package.unshipped));
    append(findings, spare ? check_with_any_python(host, pinned.python, package, *spare)
                           : check_python(host, pinned.python, package));
  }
  return without_ignored(std::move(findings), project.settings.ignored_checks);
}

Findings audit_built_python(const Host& host, const fs::path& folder, const FileSet& files,
                            const SparePython& spare) {
  const Json metadata = read_metadata(folder);
  const auto name = VariantName::parse(variant_name_of(folder, files));
  if (name && name->kind == VariantName::Kind::library) {
    return {};
  }
  PythonPackage package{.folder = folder,
                        .module = replace_all(metadata.at("name").get<std::string>(), "-", "_"),
                        .files = unzipped(files, metadata),
                        .is_built = true,
                        .is_extension = name && name->is_extension,
                        .compiled = files,
                        .framework = name ? name->framework : "torch"};
  std::erase_if(package.compiled, [](const auto& file) { return !file.first.ends_with(".so"); });
  for (const Json& entry : metadata.at("python-depends")) {
    package.depends.push_back(entry.is_string() ? entry.get<std::string>() : "");
  }
  const Toolchain pinned{.layers = {LayerResolver().resolve("base")}};
  return without_ignored(check_with_any_python(host, pinned, package, spare),
                         read_provenance(files).value_or(Provenance{}).ignored);
}

LayerFolders layers_for(const Store& store, const std::string& name, const FileSet& files) {
  LayerFolders folders;
  if (const auto provenance = read_provenance(files)) {
    for (const auto& [mount, digest] : provenance->layers) {
      if (store.has_layer(digest)) {
        folders[mount] = store.layer_root(digest);
      }
    }
    return folders;
  }
  for (const Target& target : builtin_catalog().targets) {
    if (target.name() == name) {
      const Variant variant{.framework = target.release.framework, .target = target};
      return folders_of(LayerResolver().toolchain_of(variant), store);
    }
  }
  return folders;
}

LayerFolders folders_of(const Toolchain& toolchain, const Store& store) {
  LayerFolders folders;
  for (const LayerPtr& layer : toolchain.layers) {
    if (store.has_layer(layer->digest)) {
      folders[layer->recipe.mount] = store.layer_root(layer->digest);
    }
    for (const LayerPtr& origin : layer->uses) {
      if (layer->recipe.mount == "torch" && origin->recipe.mount == "torch" &&
          store.has_layer(origin->digest)) {
        folders[cuda_torch_key] = store.layer_root(origin->digest);
      }
    }
  }
  return folders;
}

}  // namespace kbuild
