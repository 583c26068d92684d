#include "tree/provenance.hpp"

#include <fmt/format.h>

#include "spec/inputs.hpp"
#include "support/json.hpp"
#include "support/resources.hpp"
#include "tree/metadata.hpp"
#include "tree/package_facts.hpp"
#include "tree/sbom.hpp"

namespace kbuild {
namespace {

// Names the layout of the parameters below, and its version.
constexpr const char* build_type = "urn:kbuild:build:2";
// This one repeated the git state of metadata.json.
constexpr const char* first_build_type = "urn:kbuild:build:1";

Json file_entry(const std::string& name, const Blob& blob) {
  return {{"name", name}, {"digest", {{"sha256", blob.digest().hex()}}}};
}

Json package_entry(const Layer& layer, const Package& package) {
  return {
      {"name", fmt::format("{}/{}", layer.name, package.name)},
      {"digest", {{package.source == PackageSource::git ? "gitCommit" : "sha256", package.hash}}},
      {"annotations", {{"kind", source_name(package.source)}, {"file", package.file}}}};
}

Json dependencies_of(const FileSet& inputs, const Toolchain& toolchain) {
  Json list = Json::array();
  for (const auto& [path, blob] : inputs) {
    list.push_back(file_entry(path, blob));
    list.back()["annotations"] = {{"kind", "source"}};
  }
  for (const auto& [layer, package] : packages_of(toolchain)) {
    list.push_back(package_entry(*layer, *package));
  }
  return list;
}

Json parameters_of(const Project& project, const Variant& variant, const BuildIdentity& identity,
                   const FileSet& inputs) {
  KeyHasher sources("sources 1");
  hash_files(sources, inputs);
  Json parameters{{"variant", variant.name},
                  {"target", variant.is_compiled() ? variant.target.name() : ""},
                  {"sources", sources.finish().hex()},
                  {"architectures", Json::object()},
                  {"debug", identity.options.debug},
                  {"uniqueId", identity.options.unique_id},
                  {"ignoredChecks", Json::array()}};
  for (const Component& kernel : variant.kernels) {
    parameters["architectures"][kernel.name] = texts_of(kernel.archs);
  }
  for (const IgnoredCheck& check : project.settings.ignored_checks) {
    parameters["ignoredChecks"].push_back(
        {{"name", check.name.text}, {"files", check.files}, {"reason", check.reason}});
  }
  if (!variant.omitted_archs.empty()) {
    parameters["omittedArchitectures"] = texts_of(variant.omitted_archs);
  }
  if (identity.keeps_temps && variant.is_compiled()) {
    parameters["keepTemps"] = true;
  }
  if (identity.options.lineinfo && variant.is_compiled()) {
    parameters["lineinfo"] = true;
  }
  if (identity.options.sanitize) {
    parameters["sanitize"] = true;
  }
  if (identity.options.dev) {
    parameters["dev"] = true;
  }
  return parameters;
}

Json predicate_of(const Project& project, const Variant& variant, const Toolchain& toolchain,
                  const BuildIdentity& identity) {
  Json internal{{"layers", Json::object()}};
  for (const LayerPtr& layer : toolchain.layers) {
    internal["layers"][layer->recipe.mount] = layer->digest.hex();
  }
  if (!identity.sandboxed) {
    internal["runner"] = "none";
  }
  const FileSet inputs = inputs_of(project);
  return {{"buildDefinition",
           {{"buildType", build_type},
            {"externalParameters", parameters_of(project, variant, identity, inputs)},
            {"internalParameters", internal},
            {"resolvedDependencies", dependencies_of(inputs, toolchain)}}},
          {"runDetails",
           {{"builder", {{"id", "urn:kbuild"}, {"version", {{"kbuild", kbuild_version()}}}}}}}};
}

void read_parameters(const Json& parameters, Provenance& provenance) {
  provenance.target = parameters.at("target");
  provenance.identity.options = {.debug = parameters.at("debug"),
                                 .lineinfo = parameters.contains("lineinfo"),
                                 .sanitize = parameters.contains("sanitize"),
                                 .dev = parameters.contains("dev"),
                                 .unique_id = parameters.at("uniqueId")};
  provenance.identity.keeps_temps = parameters.contains("keepTemps");
  for (const auto& [component, names] : parameters.at("architectures").items()) {
    provenance.archs[component] = parse_arch_list(join(names.get<Strings>(), ","));
    provenance.inputs[fmt::format("the architecture list of [{}]", component)] = names.dump();
  }
  provenance.omitted_archs =
      parse_arch_list(join(parameters.value("omittedArchitectures", Strings{}), ","));
  for (const Json& check : parameters.at("ignoredChecks")) {
    provenance.ignored.push_back({.name = {.text = check.at("name")}, .files = check.at("files")});
  }
}

Provenance parse_predicate(const Json& predicate) {
  const Json& definition = predicate.at("buildDefinition");
  Provenance provenance;
  read_parameters(definition.at("externalParameters"), provenance);
  const Json& internal = definition.at("internalParameters");
  provenance.identity.sandboxed = !internal.contains("runner");
  provenance.inputs["the use of a sandbox"] = provenance.identity.sandboxed ? "yes" : "no";
  for (const auto& [mount, hex] : internal.at("layers").items()) {
    if (const auto digest = Digest::from_hex(hex.get<std::string>())) {
      provenance.layers.emplace(mount, *digest);
      provenance.inputs["the layer " + mount] = hex;
    }
  }
  for (const Json& entry : definition.at("resolvedDependencies")) {
    const std::string name = entry.at("name");
    const Json& digest = entry.at("digest");
    const std::string hash = digest.at(digest.contains("gitCommit") ? "gitCommit" : "sha256");
    if (entry.at("annotations").at("kind") == "source") {
      provenance.sources[name] = provenance.inputs["the file " + name] = hash;
    } else {
      provenance.inputs["the package " + name] = hash;
      provenance.pins[name.substr(0, name.find('/'))].insert(hash);
    }
  }
  provenance.inputs["kbuild's version"] =
      predicate.at("runDetails").at("builder").at("version").at("kbuild");
  provenance.kbuild = Version::parse(provenance.inputs["kbuild's version"]);
  return provenance;
}

}  // namespace

CMakeProject generate_identified(const Project& project, const Variant& variant,
                                 const Toolchain& toolchain, const BuildIdentity& identity) {
  GenerateOptions options = identity.options;
  KeyHasher recorded("recorded 1");
  recorded.add("provenance", to_text(predicate_of(project, variant, toolchain, identity)));
  hash_sbom_facts(recorded, toolchain);
  options.recorded = recorded.finish().hex();
  return generate_project(project, variant, toolchain, options);
}

std::string describe_provenance(const Project& project, const Job& job,
                                const BuildIdentity& identity, const FileSet& files) {
  Json subject = Json::array();
  for (const auto& [path, blob] : files) {
    subject.push_back(file_entry(path, blob));
  }
  return to_text({{"_type", "https://in-toto.io/Statement/v1"},
                  {"subject", subject},
                  {"predicateType", "https://slsa.dev/provenance/v1"},
                  {"predicate", predicate_of(project, job.variant, job.toolchain, identity)}});
}

std::optional<Provenance> read_provenance(const FileSet& variant) {
  const auto file = variant.find(std::string(provenance_file));
  if (file == variant.end()) {
    return std::nullopt;
  }
  try {
    const Json statement = Json::parse(file->second.read());
    const Json& predicate = statement.at("predicate");
    const Json& type = predicate.at("buildDefinition").at("buildType");
    if (type != build_type && type != first_build_type) {
      return std::nullopt;
    }
    Provenance provenance = parse_predicate(predicate);
    for (const Json& entry : statement.at("subject")) {
      provenance.subjects[entry.at("name")] = entry.at("digest").at("sha256");
    }
    if (const auto metadata = variant.find(std::string(metadata_file)); metadata != variant.end()) {
      provenance.identity.git =
          recorded_git_state(Json::parse(metadata->second.read(), nullptr, false));
    }
    return provenance;
  } catch (const Json::exception&) {
    return std::nullopt;
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

}  // namespace kbuild
