#include "generate/framework.hpp"

namespace kbuild {
namespace {

class LibraryRules final : public FrameworkRules {
 public:
  // By default each build has its own name, so that a package can ship them all in one folder.
  std::string library_name(const Project& project, const Variant& variant,
                           const std::string& /*ops_id*/) const override {
    const Compute& compute = variant.target.compute;
    std::string name = project.settings.library_file;
    name = replace_all(name, "{module}", project.spec.module);
    name = replace_all(name, "{toolkit}", compute.name);
    name = replace_all(name, "{backend}", backend_name(variant.backend));
    return replace_all(name, "{version}",
                       variant.backend == Backend::cpu ? "" : compute.version.compact());
  }

  // The headers that [library] itself lists are the interface.
  FileSet package_files(const Project& project, const std::string& /*ops_id*/) const override {
    FileSet files;
    for (const Entry& source : project.spec.binding.sources) {
      if (source.text.ends_with(".h")) {
        files.emplace(source.text, project.sources.at(source.text));
      }
    }
    return files;
  }
};

}  // namespace

const FrameworkRules& library_rules() {
  static const LibraryRules rules;
  return rules;
}

}  // namespace kbuild
