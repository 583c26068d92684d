#include "backend/cuda/nvcc_call.hpp"

#include <algorithm>

namespace kbuild {

// Torch and the header libraries have no part in most steps, so releases share their results.
NvccCall::NvccCall(StepRunner& runner)
    : runner_(runner), toolkit_(runner.whole_call().toolchain->with_only({"base", "cuda"})) {}

void NvccCall::list(std::function<void()> then) {
  runner_.list_steps(
      "--dryrun", "--options-file=", [this, then = std::move(then)](const Strings& lines) {
        read_steps(lines);
        const std::string empty = "empty.fatbin.c";
        runner_.attempt(
            toolkit_step("fatbinary", {"fatbinary", "-64", "--embedded-fatbin=" + in_tmp(empty)},
                         {}, {empty}),
            [this, then, empty](const ActionResult& result) {
              if (!result.succeeded()) {
                throw NotUnderstood("fatbinary cannot write an empty file");
              }
              empty_fatbin_source_ = result.outputs.at(in_tmp(empty)).read();
              then();
            });
      });
}

void NvccCall::read_steps(const Strings& listing) {
  Strings lines;
  for (const std::string& line : listing) {
    if (!line.starts_with("#$ ")) {
      runner_.print(line + '\n');
    } else if (const auto setting = match(line, R"(#\$ ([A-Z_a-z0-9]+)=(.*))")) {
      variables_[setting->front()] = setting->back();
    } else {
      lines.push_back(replace_all(line.substr(3), "$CICC_PATH", variables_["CICC_PATH"]));
    }
  }
  steps_ = read_nvcc_steps(StepList(lines));
}

Action NvccCall::project_step(const std::string& name, const Strings& argv, FileSet tmp_files,
                              const Strings& outputs) const {
  Action action = runner_.step(name, argv, {});
  action.variables = variables_;
  action.tmp_files = std::move(tmp_files);
  std::ranges::transform(outputs, std::back_inserter(action.outputs), in_tmp);
  return action;
}

Action NvccCall::toolkit_step(const std::string& name, const Strings& argv, FileSet tmp_files,
                              const Strings& outputs) const {
  Action action = project_step(name, argv, std::move(tmp_files), outputs);
  action.toolchain = &toolkit_;
  action.inputs.clear();
  return action;
}

Action NvccCall::preprocess(const Strings& argv, const std::string& output) const {
  Action action = project_step("preprocess", argv, {}, {output});
  action.caching = Caching::never;
  return action;
}

Action NvccCall::cudafe(const Blob& preprocessed) const {
  return toolkit_step("cudafe++", steps_.cudafe, {{steps_.preprocessed, preprocessed}},
                      {steps_.host_source, NvccSteps::module_id});
}

Action NvccCall::cicc(const NvccSteps::DevicePass& pass, const Blob& preprocessed) const {
  return toolkit_step("cicc", pass.cicc, {{NvccSteps::device_source, preprocessed}},
                      {NvccSteps::device_ptx, NvccSteps::device_stub, NvccSteps::module_id});
}

void NvccCall::assemble_ptx(const NvccSteps::DevicePass& pass, FileSet& images) {
  for (const NvccSteps::Assembly& assembly : pass.assemblies) {
    runner_.run(
        toolkit_step("ptxas", assembly.ptxas, {{NvccSteps::device_ptx, images.at(pass.ptx)}},
                     assembly.cubin.empty() ? Strings{} : Strings{NvccSteps::device_cubin}),
        [&images, &assembly](const FileSet& outputs) {
          if (!assembly.cubin.empty()) {
            images.insert_or_assign(assembly.cubin, outputs.at(NvccSteps::device_cubin));
          }
        });
  }
}

Action NvccCall::fatbinary(FileSet images) const {
  Action action = toolkit_step("fatbinary", steps_.fatbinary, std::move(images), {steps_.fatbin});
  action.caching = Caching::never;
  return action;
}

}  // namespace kbuild
