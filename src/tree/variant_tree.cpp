#include "tree/variant_tree.hpp"

#include <fmt/format.h>

#include "backend/backend.hpp"
#include "support/resources.hpp"
#include "tree/library_depends.hpp"
#include "tree/metadata.hpp"
#include "tree/sbom.hpp"
#include "tree/zip_layout.hpp"

namespace kbuild {
namespace {

GpuArchs archs_for(const Spec& spec, Backend backend, const std::optional<Blob>& library) {
  if (library) {
    return archs_of(read_images(ElfFile(*library)));
  }
  const auto declared = spec.noarch_archs.find(backend);
  return declared == spec.noarch_archs.end() ? GpuArchs{} : declared->second;
}

void add_dependencies(Json& metadata, const RuntimeDependencies& depends) {
  for (const std::string& name : depends.python) {
    metadata["python-depends"].push_back(name);
  }
  for (const auto& [repo_id, pin] : depends.kernels) {
    Json entry{{"repo-id", repo_id}};
    std::visit([&](const auto& value) { entry[pin.index() == 0 ? "version" : "revision"] = value; },
               pin);
    metadata["kernel-depends"].push_back(entry);
  }
}

// The first client that can load the variant.
const char* oldest_client(const Spec& spec, const Json& metadata) {
  if (spec.layout == BuildLayout::zip) {
    return "0.19.0";
  }
  return metadata.at("kernel-depends").empty() ? "0.14.0" : "0.17.0";
}

// The id of a variant with several modules covers those of them all.
std::string id_of(const std::vector<FinishedJob>& parts, const BuildIdentity& identity) {
  std::string id = parts.front().job->cmake.ops_id;
  if (parts.size() > 1 && (identity.options.unique_id.empty() || identity.options.dev)) {
    KeyHasher key("modules 1");
    for (const FinishedJob& part : parts) {
      key.add("id", part.job->cmake.ops_id);
    }
    id.replace(id.size() - id_digits, id_digits, key.finish().hex(), 0, id_digits);
  }
  return id;
}

Json describe_extension(const std::vector<FinishedJob>& parts) {
  Json extension{{"format", extension_format},
                 {"python", parts.front().job->variant.target.python.value().text()}};
  for (const FinishedJob& part : parts) {
    extension["modules"][part.job->variant.module] = part.job->cmake.library_name;
  }
  return extension;
}

Json describe(const Spec& spec, const std::vector<FinishedJob>& parts, const VariantTree& tree,
              const BuildIdentity& identity) {
  const Job& job = *parts.front().job;
  Json metadata{
      {"name", spec.name}, {"id", tree.id}, {"version", spec.version}, {"license", spec.license}};
  if (spec.upstream) {
    metadata["upstream"] = *spec.upstream;
  }
  if (spec.source) {
    metadata["source"] = *spec.source;
  }
  metadata["python-depends"] = Json::array();
  metadata["kernel-depends"] = Json::array();
  add_dependencies(metadata, spec.depends);
  if (const auto own = spec.backend_depends.find(job.variant.backend);
      own != spec.backend_depends.end()) {
    add_dependencies(metadata, own->second);
  }
  // The client refuses a name in python-depends that it does not know.
  for (const auto& [soname, wheel] : library_depends(job.variant.name, tree.files)) {
    metadata["library-depends"][soname] = wheel;
  }
  metadata["build-layout"] = layout_name(spec.layout);
  if (spec.is_extension()) {
    metadata["extension"] = describe_extension(parts);
  } else {
    metadata["kernels-minver"] = oldest_client(spec, metadata);
  }
  metadata["backend"] = {{"type", backend_name(job.variant.backend)}};
  if (!tree.archs.empty()) {
    metadata["backend"]["archs"] = tree.archs;
  }
  for (const auto& [path, blob] : tree.files) {
    if (blob.is_executable()) {
      metadata["executables"].push_back(path);
    }
  }
  metadata["digest"] = digest_field(tree.files);
  // The client requires this key, whichever tool built the variant.
  metadata["provenance"]["kernel-builder"]["version"] = fmt::format("kbuild {}", kbuild_version());
  if (identity.git) {
    record_git_state(*identity.git, metadata);
  }
  if (identity.options.dev) {
    metadata[Json::json_pointer(dev_field)] = true;
  }
  if (identity.options.sanitize) {
    metadata[Json::json_pointer(sanitize_field)] = true;
  }
  return metadata;
}

}  // namespace

VariantTree assemble_variant(const Project& project, const std::vector<FinishedJob>& parts,
                             const BuildIdentity& identity) {
  const Job& job = *parts.front().job;
  VariantTree tree{.id = id_of(parts, identity)};
  GpuArchs archs;
  std::vector<LinkedJob> jobs;
  for (const auto& [part, library] : parts) {
    tree.files.insert(part->cmake.package.begin(), part->cmake.package.end());
    const GpuArchs own = archs_for(project.spec, job.variant.backend, library);
    append(archs, own);
    jobs.push_back({.job = part, .has_gpu_code = !own.empty()});
  }
  tree.archs = metadata_archs(normalized(archs));
  if (project.spec.layout == BuildLayout::zip) {
    tree.files = zipped(std::move(tree.files), job.cmake.ops_id);
  }
  if (!project.spec.is_extension()) {
    tree.files.insert(project.licenses.begin(), project.licenses.end());
  }
  for (const auto& [part, library] : parts) {
    if (library) {
      tree.files.insert_or_assign(part->cmake.library_name, *library);
    }
  }
  // First, so that the provenance records it as a file that kbuild wrote.
  const Blob sbom(describe_sbom(project, jobs, tree.id, tree.files));
  tree.files.insert_or_assign(std::string(sbom_file), sbom);
  const Blob provenance(describe_provenance(project, job, identity, tree.files));
  tree.files.insert_or_assign(std::string(provenance_file), provenance);
  const Blob metadata(to_text(sealed(describe(project.spec, parts, tree, identity))));
  tree.files.insert_or_assign(std::string(metadata_file), metadata);
  return tree;
}

}  // namespace kbuild
