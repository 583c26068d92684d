#include "audit/registrations.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/diagnostics.hpp"
#include "support/json.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

constexpr std::array decorators{"custom_op",     "triton_op",     "register_kernel",
                                "register_fake", "register_vmap", "register_torch_dispatch"};

FileSet files_to_check(const Project& project) {
  FileSet files = project.package;
  std::erase_if(files, [](const auto& file) {
    const std::string text = file.first.ends_with(".py") ? file.second.read() : "";
    return std::ranges::none_of(decorators, [&](const char* name) { return text.contains(name); });
  });
  return files;
}

}  // namespace

bool may_register_operators(const Project& project) {
  return project.spec.framework != Framework::tvm_ffi && !files_to_check(project).empty();
}

void check_registrations(Executor& executor, const Toolchain& python, const Project& project) {
  const FileSet script{
      {"check.py", Blob(std::string(resource("templates/python/check_registrations.py")))}};
  Action action{.label = "check operator names",
                .argv = {"python", "-B", "/kbuild/check.py", "/package", "findings.json"},
                .toolchain = &python,
                .inputs = {std::make_shared<InputFolder>("/kbuild", script),
                           std::make_shared<InputFolder>("/package", files_to_check(project))},
                .outputs = {"findings.json"}};
  action.argv.insert(action.argv.end(), decorators.begin(), decorators.end());
  const ActionResult result = executor.run(action);
  if (!result.process.succeeded()) {
    throw action_failure(action, result.process, project);
  }
  const Json findings = Json::parse(result.outputs.at("findings.json").read());
  if (findings.empty()) {
    return;
  }
  const Json& first = findings.front();
  const auto file = first.at("file").get<std::string>();
  const SourceText source{
      .path = (project.shown_root / package_folder(project.spec) / file).lexically_normal(),
      .text = project.package.at(file).read()};
  throw Error(fmt::format("{} would be registered outside this build's namespace",
                          count_of(findings.size(), "operator")),
              {.where = Location{.source = std::make_shared<const SourceText>(source),
                                 .line = first.at("line"),
                                 .column = first.at("column")},
               .hint = "wrap the name in add_op_namespace_prefix(...) from ._ops, so that two "
                       "builds can share a process"});
}

}  // namespace kbuild
