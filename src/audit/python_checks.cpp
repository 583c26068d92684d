#include "audit/python_checks.hpp"

#include <algorithm>
#include <set>

#include "audit/package_files.hpp"
#include "exec/local_strategy.hpp"
#include "generate/framework.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

FileSet checker_for(const PythonPackage& package) {
  const Json request{{"module", package.module},       {"files", keys_of(package.files)},
                     {"is_built", package.is_built},   {"unshipped", package.unshipped},
                     {"left_out", package.left_out},   {"depends", package.depends},
                     {"framework", package.framework}, {"is_extension", package.is_extension}};
  FileSet files{{"request.json", Blob(to_text(request))}};
  for (const auto& [path, bytes] : all_resources()) {
    if (path.starts_with("templates/python/check_package/")) {
      files.emplace(fs::path(path).filename(), Blob(std::string(bytes)));
    }
  }
  return files;
}

FileSet modules_of(const PythonPackage& package) {
  FileSet modules;
  for (const auto& [path, blob] : package.files) {
    if (path.ends_with(".py")) {
      modules.emplace(path, blob.as_executable(false));
    }
  }
  return modules;
}

void require_success(const ProcessResult& process) {
  if (!process.succeeded()) {
    throw Error("cannot check the Python package", {.detail = process.output});
  }
}

// The checker sees no compiled code, so it leaves open whether that defines an operator.
std::set<std::string> operators_never_spelled(const Json& report, const FileSet& compiled) {
  std::set<std::string> names;
  for (const Json& entry : report) {
    names.insert(entry.at("operator").get<std::string>());
  }
  names.erase("");
  for (auto file = compiled.begin(); file != compiled.end() && !names.empty(); ++file) {
    const std::string bytes = file->second.read();
    std::erase_if(names, [&](const std::string& name) { return bytes.contains(name); });
  }
  return names;
}

Findings read_report(const std::string& text, const PythonPackage& package) {
  const Json report = Json::parse(text);
  const std::set<std::string> undefined = operators_never_spelled(report, package.compiled);
  Findings findings;
  for (const Json& entry : report) {
    if (const std::string name = entry.at("operator"); name.empty() || undefined.contains(name)) {
      // Compiled code may put an operator's name together from parts.
      const bool is_fatal = entry.at("fatal") && (name.empty() || package.compiled.empty());
      findings.push_back({.check = entry.at("check"),
                          .severity = is_fatal ? Severity::error : Severity::warning,
                          .message = entry.at("message"),
                          .file = package.prefix + entry.at("file").get<std::string>(),
                          .line = entry.at("line"),
                          .folder = package.folder});
    }
  }
  return findings;
}

}  // namespace

PythonPackage package_of(const Project& project) {
  const Spec& spec = project.spec;
  PythonPackage package{.folder = project.shown_root,
                        .prefix = package_folder(spec) + "/",
                        .module = spec.module,
                        .files = rules_for(spec.framework).package_files(project, "_"),
                        .unshipped = unshipped_files(project),
                        .compiled = project.sources,
                        .depends = spec.depends.python,
                        .framework = replace_all(framework_name(spec.framework), "-noarch", "")};
  for (const auto& [backend, depends] : spec.backend_depends) {
    append_missing(package.depends, depends.python);
  }
  std::ranges::copy_if(
      package.unshipped, std::back_inserter(package.left_out),
      [&](const std::string& path) { return project.unversioned.contains(package.prefix + path); });
  return package;
}

Findings check_python(const Host& host, const Toolchain& python, const PythonPackage& package) {
  const ActionResult result =
      run_action(host, {.label = "check the Python package",
                        .argv = {"python", "-I", "-B", "/kbuild", "/package", "findings.json"},
                        .toolchain = &python,
                        .inputs = {std::make_shared<InputFolder>("/kbuild", checker_for(package)),
                                   std::make_shared<InputFolder>("/package", modules_of(package))},
                        .outputs = {"findings.json"}});
  require_success({.status = result.status, .output = result.printed});
  return read_report(result.outputs.at("findings.json").read(), package);
}

Findings check_python(const Host& host, const fs::path& python, const PythonPackage& package) {
  const TempDir scratch = host.store.scratch();
  const fs::path& folder = scratch.path();
  write_files(checker_for(package), folder / "checker");
  write_files(modules_of(package), folder / "package");
  require_success(run_process({.argv = {python, "-I", "-S", "-B", folder / "checker",
                                        folder / "package", folder / "findings.json"},
                               .environment = host.environment},
                              host.stop));
  return read_report(read_file(folder / "findings.json"), package);
}

}  // namespace kbuild
