#include "generate/scaffold.hpp"

#include "generate/render.hpp"
#include "platform/device.hpp"
#include "support/resources.hpp"

namespace kbuild {

FileSet generate_scaffold(const Scaffold& scaffold) {
  const std::string module = replace_all(scaffold.name, "-", "_");
  Strings backends;
  Strings gpu_backends;
  for (const Backend backend : scaffold.backends) {
    backends.push_back(backend_name(backend));
    if (device_of(backend) != nullptr) {
      gpu_backends.push_back(backend_name(backend));
    }
  }
  const bool has_cpu = contains(scaffold.backends, Backend::cpu);
  const Json data{{"name", scaffold.name},
                  {"repo_id", scaffold.owner + "/" + scaffold.name},
                  {"license", scaffold.license},
                  {"backends", backends},
                  {"gpu_backends", gpu_backends},
                  {"has_cpu", has_cpu},
                  {"has_fallback", backends.size() > gpu_backends.size() + (has_cpu ? 1 : 0)}};
  FileSet files;
  const auto add = [&](const std::string& path, const std::string& name) {
    files.emplace(path, Blob(render("scaffold/" + name + ".in", data)));
  };
  add("build.toml", "build.toml");
  add(".gitignore", "gitignore");
  add("torch-ext/binding.cpp", "binding.cpp");
  add("torch-ext/scale.h", "scale.h");
  add("torch-ext/" + module + "/__init__.py", "__init__.py");
  add("tests/test_scale.py", "test_scale.py");
  if (has_cpu) {
    add("cpu/scale.cpp", "scale.cpp");
  }
  if (!gpu_backends.empty()) {
    add("gpu/scale.cu", "scale.cu");
  }
  // The card is a template itself, filled in by each build.
  files.emplace("CARD.md", Blob(std::string(resource("templates/scaffold/CARD.md"))));
  return files;
}

}  // namespace kbuild
