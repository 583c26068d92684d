#include "generate/framework.hpp"

namespace kbuild {
namespace {

class LibraryRules final : public FrameworkRules {
 public:
  // Each build has its own name, so that a package can ship them all in one folder.
  std::string library_name(const Spec& spec, const Variant& variant,
                           const std::string& /*ops_id*/) const override {
    return "lib" + spec.module + "_" + variant.target.compute.name + ".so";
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
