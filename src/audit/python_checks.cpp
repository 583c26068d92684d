#include "audit/python_checks.hpp"

#include "support/resources.hpp"

namespace kbuild {

PythonPackage package_of(const Project& project) {
  const Spec& spec = project.spec;
  PythonPackage package{.folder = project.shown_root,
                        .prefix = package_folder(spec) + "/",
                        .module = spec.module,
                        .files = project.package,
                        .depends = spec.depends.python,
                        .framework = replace_all(framework_name(spec.framework), "-noarch", "")};
  for (const auto& [backend, depends] : spec.backend_depends) {
    append_missing(package.depends, depends.python);
  }
  for (const std::string& path : list_project_files(project.root, package_folder(spec))) {
    if (!is_shipped(spec, path) && !path.ends_with(".py")) {
      package.unshipped.push_back(path.substr(package.prefix.size()));
    }
  }
  return package;
}

Findings check_python(Executor& executor, const Toolchain& python, const PythonPackage& package) {
  const Json request{{"module", package.module},
                     {"unshipped", package.unshipped},
                     {"depends", package.depends},
                     {"framework", package.framework}};
  const FileSet script{
      {"check.py", Blob(std::string(resource("templates/python/check_package.py")))},
      {"request.json", Blob(to_text(request))}};
  FileSet modules = package.files;
  std::erase_if(modules, [](const auto& file) { return !file.first.ends_with(".py"); });
  const ActionResult result =
      executor.run({.label = "check the Python package",
                    .argv = {"python", "-I", "-B", "/kbuild/check.py", "/package", "findings.json"},
                    .toolchain = &python,
                    .inputs = {std::make_shared<InputFolder>("/kbuild", script),
                               std::make_shared<InputFolder>("/package", modules)},
                    .outputs = {"findings.json"}});
  if (!result.process.succeeded()) {
    throw Error("cannot check the Python package", {.detail = result.process.output});
  }
  Findings findings;
  for (const Json& entry : Json::parse(result.outputs.at("findings.json").read())) {
    findings.push_back({.check = entry.at("check"),
                        .severity = entry.at("fatal") ? Severity::error : Severity::warning,
                        .message = entry.at("message"),
                        .file = package.prefix + entry.at("file").get<std::string>(),
                        .line = entry.at("line"),
                        .folder = package.folder});
  }
  return findings;
}

}  // namespace kbuild
