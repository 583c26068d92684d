#include "tree/sbom.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "spec/inputs.hpp"
#include "support/elf.hpp"
#include "support/resources.hpp"
#include "tree/license_tags.hpp"
#include "tree/package_facts.hpp"

namespace kbuild {
namespace {

// Versions the properties and the references. It is part of the ops id, so raise it with any change
// to what this file writes.
constexpr const char* sbom_format = "1";
constexpr const char* roles_file = "catalog/sbom.toml";
constexpr const char* variant_ref = "variant";

const Node& roles() {
  static const Node table = parse_resource(roles_file);
  return table;
}

void add_property(Json& component, const std::string& name, const std::string& value) {
  Json& properties = component["properties"];
  Json property{{"name", "kbuild:" + name}, {"value", value}};
  if (!contains(properties, property)) {
    properties.push_back(std::move(property));
  }
}

void add_hash(Json& component, const std::string& hex) {
  component["hashes"] = {{{"alg", hex.size() == 40 ? "SHA-1" : "SHA-256"}, {"content", hex}}};
}

// `license` is as declared_license gives it.
void add_license(Json& component, const Json& license) {
  if (license.is_null()) {
    add_property(component, "license", "unknown");
  } else if (license.is_string()) {
    component["licenses"] = {{{"expression", license}, {"acknowledgement", "declared"}}};
  } else {
    for (const Json& name : license) {
      component["licenses"].push_back(
          {{"license", {{"name", name}, {"acknowledgement", "declared"}}}});
    }
  }
}

// What the author states is free text, so it is given as a name.
Json named_license(const std::string& text) {
  return text.empty() || text == unknown_license ? Json() : Json::array({text});
}

std::string ref_of(const Package& package) {
  return fmt::format("package:{}:{}", package.name, package.hash);
}

// The components of one document, and what each depends on. Both are kept by reference, so that
// neither repeats and the order is fixed.
class Inventory {
 public:
  Inventory(const Project& project, const Job& job) : project_(project) {
    for (const auto& [path, blob] : inputs_of(project)) {
      add_source(path, blob);
    }
    const Toolchain mounted{.layers = job.toolchain.layers};
    packages_ = packages_of(mounted);
    Strings headers = roles().require("headers").texts_at("always");
    append(headers, roles().require("headers").texts_at(framework_name(job.variant.framework)));
    for (const PlacedPackage& placed : packages_) {
      add_package(placed, !placed.layer->recipe.includes.empty() ||
                              std::ranges::any_of(
                                  headers, std::bind_front(&PlacedPackage::is_named_by, placed)));
    }
    add_imported_sdks(mounted, true);

    // A toolkit that lends its ptxas gives neither headers nor libraries.
    const Toolchain lender{.ptxas = job.toolchain.ptxas};
    for (const PlacedPackage& placed : packages_of(lender)) {
      add_package(placed, false);
    }
    add_imported_sdks(lender, false);
  }

  // `job` is the one that linked it, if any did.
  void add_binary(const std::string& path, const FileSet& files, const LinkedJob* job) {
    const std::string ref = "binary:" + path;
    Json& binary = add(ref, "library", path, "binary");
    add_hash(binary, files.at(path).digest().hex());
    add_license(binary, job != nullptr ? named_license(project_.spec.license) : Json());
    edges_[variant_ref].insert(ref);
    try {
      const ElfFile library(files.at(path));
      for (const std::string& soname : library.needed_libraries()) {
        const std::string beside = fs::path(path).replace_filename(soname);
        edges_[ref].insert(files.contains(beside) && is_shared_library_name(beside)
                               ? "binary:" + beside
                               : add_shared(soname));
      }
    } catch (const Error&) {
      // Whether it may ship is for the audit to say.
      add_property(binary, "unreadable", "true");
    }
    if (job != nullptr) {
      add_static_parts(ref, *job->job, job->has_gpu_code);
    }
  }

  void move_into(Json& document) {
    document["components"] = Json::array();
    for (auto& [ref, component] : components_) {
      document["components"].push_back(std::move(component));
    }
    for (const auto& [ref, needs] : edges_) {
      document["dependencies"].push_back({{"ref", ref}, {"dependsOn", needs}});
    }
  }

 private:
  Json& add(const std::string& ref, const char* type, const std::string& name, const char* role) {
    Json& component = components_[ref];
    if (component.is_null()) {
      component = {{"type", type}, {"bom-ref", ref}, {"name", name}};
    }
    add_property(component, "role", role);
    return component;
  }

  void add_source(const std::string& path, const Blob& blob) {
    Json& source = add("source:" + path, "file", path, "source");
    add_hash(source, blob.digest().hex());
    if (const Json license = tagged_license(blob.read()); !license.is_null()) {
      add_license(source, license);
    }
  }

  // The catalog knows nothing of the project's own dependencies, whatever their names.
  Json license_of_package(const PlacedPackage& placed) const {
    for (const HeaderDependency& own : project_.settings.dependencies) {
      if (own.name == placed.layer->name && placed.is_named_by("libraries/**")) {
        return named_license(own.license);
      }
    }
    return declared_license(*placed.package);
  }

  void add_package(const PlacedPackage& placed, bool has_headers) {
    const Package& package = *placed.package;
    const std::string ref = ref_of(package);
    const bool is_new = !components_.contains(ref);
    Json& component = add(ref, "library", package.name, has_headers ? "headers" : "toolchain");
    if (is_new) {
      if (!package.version.empty()) {
        component["version"] = package.version;
      }
      component["scope"] = "excluded";
      component["purl"] = purl_of(package);
      add_hash(component, package.hash);
      add_license(component, license_of_package(placed));
    }
    add_property(component, "layer", placed.layer->name);
    if (has_headers) {
      depend_on(variant_ref, ref);
    }
  }

  // These are layers that nothing pins, so their digest is all that is known of them.
  void add_imported_sdks(const Toolchain& toolchain, bool has_headers) {
    for (const auto& [name, layer] : all_layers(toolchain)) {
      if (!layer->packages.empty() || !layer->uses.empty()) {
        continue;
      }
      const std::string ref = "import:" + name;
      Json& component = add(ref, "library", name, "toolchain");
      component.emplace("scope", "excluded");
      add_property(component, "layer-digest", layer->digest.hex());
      add_license(component, {});
      if (has_headers) {
        add_property(component, "role", "headers");
        depend_on(variant_ref, ref);
      }
    }
  }

  // What is not `excluded` from the variant has code in it, or is needed where it runs.
  void depend_on(const std::string& user, const std::string& ref) {
    components_.at(ref)["scope"] = "required";
    edges_[user].insert(ref);
  }

  // From the first package that one of `globs` names. Only a static part is a part of that very
  // package: the loader may find another release of a shared one.
  void add_origin(const std::string& ref, const Strings& globs, bool is_static) {
    Json& component = components_.at(ref);
    for (const std::string& glob : globs) {
      const auto found =
          std::ranges::find_if(packages_, std::bind_back(&PlacedPackage::is_named_by, glob));
      if (found != packages_.end()) {
        add_license(component, declared_license(*found->package));
        add_property(component, "package", ref_of(*found->package));
        if (is_static) {
          depend_on(ref, ref_of(*found->package));
        }
        return;
      }
    }
    add_license(component, {});
  }

  std::string add_shared(const std::string& soname) {
    std::string ref = "shared:" + soname;
    if (!components_.contains(ref)) {
      add(ref, "library", soname, "shared");
      const Node& table = roles().require("shared");
      const auto row = std::ranges::find_if(
          table.entries(), [&](const Node& entry) { return glob_matches(entry.key, soname); });
      add_origin(ref, row == table.entries().end() ? Strings{} : table.texts_at(row->key), false);
    }
    return ref;
  }

  void add_static_parts(const std::string& binary, const Job& job, bool has_gpu_code) {
    Strings cases{"always"};
    if (has_gpu_code) {
      cases.push_back(backend_name(job.variant.backend));
      if (std::ranges::any_of(job.cmake.groups, &CompileGroup::relocatable)) {
        cases.push_back(cases.back() + "-relocatable");
      }
    }
    for (const std::string& name : cases) {
      const Node& table = roles().require("static").table_at(name);
      for (const Node& part : table.entries()) {
        const Strings lacking = roles().require("missing").texts_at(part.key);
        if (std::ranges::any_of(packages_, [&](const PlacedPackage& placed) {
              return contains(lacking, placed.layer->name);
            })) {
          continue;
        }
        const std::string ref = "static:" + part.key;
        if (!components_.contains(ref)) {
          add(ref, "library", part.key, "static");
          add_origin(ref, table.texts_at(part.key), true);
        }
        edges_[binary].insert(ref);
      }
    }
    const ModuleLink& link = job.cmake.link;
    for (const auto& [path, blob] : link.inputs) {
      // The flags may name an archive too, as after --whole-archive.
      if (contains(link.libraries, path) ? !is_shared_library_name(path)
                                         : path.ends_with(".a") || path.ends_with(".o")) {
        const std::string ref = "prebuilt:" + path;
        Json& archive = add(ref, "library", path, "static");
        add_hash(archive, blob.digest().hex());
        add_license(archive, {});
        edges_[binary].insert(ref);
      }
    }
  }

  const Project& project_;
  std::vector<PlacedPackage> packages_;  // Those that a linked part can come from.
  std::map<std::string, Json> components_;
  std::map<std::string, std::set<std::string>> edges_{{variant_ref, {}}};
};

Json describe_variant(const Spec& spec, const Variant& variant, const std::string& ops_id) {
  Json component{{"type", "library"},
                 {"bom-ref", variant_ref},
                 {"name", spec.name},
                 {"version", spec.is_extension() ? spec.extension.project.version
                                                 : std::to_string(spec.version)}};
  add_license(component, named_license(spec.license));
  add_property(component, "variant", variant.name);
  add_property(component, "ops-id", ops_id);
  return component;
}

// A UUID of version 8, which leaves its bits to the writer.
std::string serial_number_of(const std::string& text) {
  const std::string hex = Digest::of(text).hex();
  return fmt::format("urn:uuid:{}-{}-8{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4),
                     hex.substr(12, 3), hex.substr(15, 3), hex.substr(18, 12));
}

}  // namespace

std::string describe_sbom(const Project& project, const std::vector<LinkedJob>& jobs,
                          const std::string& ops_id, const FileSet& files) {
  const Job& first = *jobs.front().job;
  Inventory inventory(project, first);
  for (const std::string& path : keys_of(files)) {
    const auto job = std::ranges::find_if(jobs, [&](const LinkedJob& part) {
      return part.job->variant.is_compiled() && part.job->cmake.library_name == path;
    });
    if (job != jobs.end() || is_shared_library_name(path)) {
      inventory.add_binary(path, files, job == jobs.end() ? nullptr : &*job);
    }
  }
  const Json tool{{"type", "application"}, {"name", "kbuild"}, {"version", kbuild_version()}};
  constexpr std::string_view no_serial = "urn:uuid:";
  Json document{{"bomFormat", "CycloneDX"},
                {"specVersion", "1.6"},
                {"serialNumber", no_serial},
                {"version", 1},
                {"metadata",
                 {{"tools", {{"components", Json::array({tool})}}},
                  {"component", describe_variant(project.spec, first.variant, ops_id)}}}};
  add_property(document["metadata"], "format", sbom_format);
  inventory.move_into(document);
  std::string text = to_text(document);
  text.replace(text.find(no_serial), no_serial.size(), serial_number_of(text));
  return text;
}

void hash_sbom_facts(KeyHasher& key, const Toolchain& toolchain) {
  key.add("sbom", sbom_format).add("roles", resource(roles_file));
  for (const PlacedPackage& placed : packages_of(toolchain)) {
    const Package& package = *placed.package;
    key.add_all("package", {package.version, package.build, declared_license(package).dump()});
  }
}

}  // namespace kbuild
