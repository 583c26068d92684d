#include "compile/diagnostics.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compile/command_plan.hpp"
#include "exec/strategy.hpp"
#include "spec/flags.hpp"

namespace kbuild {
namespace {

std::optional<std::string> missing_header(const std::string& output) {
  for (const std::string& line : split(output, "\n")) {
    if (!line.contains("fatal error")) {
      continue;
    }
    for (const char* pattern : {".*fatal error: (.*): No such file or directory",
                                ".*fatal error: '(.*)' file not found.*"}) {
      if (const auto found = match(line, pattern)) {
        return found->front();
      }
    }
  }
  return std::nullopt;
}

// Empty if the project has no such file.
std::string header_advice(const std::string& header, const Project& project) {
  std::string tail = fs::path(header).lexically_normal();
  while (tail.starts_with("../")) {
    tail.erase(0, 3);
  }
  std::string advice;
  for (const std::string& path : list_project_files(project.root, ".")) {
    if (path != tail && !path.ends_with("/" + tail)) {
      continue;
    }

    if (!project.sources.contains(path)) {
      return fmt::format(
          "'{}' is in the project but not listed in {}. A compile sees only listed "
          "files, so add it to {}",
          path, project.spec_file, project.spec.is_extension() ? "headers" : "src");
    }
    advice = fmt::format("'{}' is listed but not on the include path; add \"{}\" to include", path,
                         path == tail ? "." : path.substr(0, path.size() - tail.size() - 1));
  }
  return advice;
}

std::string registration_advice(const Project& project) {
  return project.spec.framework == Framework::torch
             ? R"(kbuild provides it as torch-ext/registration.h; include it by that path from the source's own folder, or add "torch-ext" to include)"
             : "kbuild provides registration.h only for [torch]";
}

std::string platform_advice(const Machine& owner, std::string_view what) {
  return fmt::format(
      R"(only {0} has {1}; guard its use with #ifdef __{0}__, or give its table platforms = ["{0}"] in kbuild.toml)",
      owner.cpu, what);
}

bool refuses_cpu_option(const std::string& line) {
  return match(line,
               ".*error: (unrecognized (command-line option|argument in option) '-m|"
               "'-[^']*' is not supported for this target|(bad|unknown) value .* for '-m|"
               "pragma or attribute 'target).*")
      .has_value();
}

bool compiles_converted_source(const Action& action) {
  const auto flag = std::ranges::find(action.argv, "-c");
  return action.argv.end() - flag > 1 && flag[1].starts_with(hipified_sources_folder() + "/") &&
         !flag[1].ends_with(".hip");
}

std::string advice_for_header(const std::string& header, const Action& action,
                              const Project& project, const BackendRules& rules) {
  std::string own = header_advice(header, project);
  if (!own.empty()) {
    return own;
  }
  if (fs::path(header).filename() == "registration.h") {
    return registration_advice(project);
  }
  if (header == "Python.h" && project.spec.is_extension()) {
    return "only a source that spells out Python.h, pybind11 or a Torch header that needs them "
           "gets Python's headers; add #include <Python.h> to this one";
  }
  for (const Machine& machine : machines) {
    if (match(header, machine.own_headers)) {
      return platform_advice(machine, "that header");
    }
  }
  if (header == "omp.h") {
    return openmp_advice;
  }
  own = rules.missing_header_advice(header, compiles_converted_source(action));
  if (!own.empty()) {
    return own;
  }
  return std::string(host_header_advice);
}

std::string advice_for_other_cpu(const Action& action, const ActionResult& result) {
  if (match(first_error(result.printed),
            ".*__builtin_(cpu_(init|is|supports)|ia32_).* not declared.*")) {
    return platform_advice(require_machine("x86_64"), "that built-in function");
  }
  if (result.printed.contains("target specific option mismatch")) {
    return "an intrinsic needs its -m option. A source in several tables gets only the instruction "
           "sets that all of them have, so list it only in tables with that option";
  }
  if (std::ranges::any_of(split(result.printed, "\n"), refuses_cpu_option)) {
    return "if that is meant for another CPU, give its table `platforms` in kbuild.toml";
  }
  if (result.printed.contains("nvlink") && result.printed.contains("reference to '__cudaCDP") &&
      action.label.contains("cu128-aarch64")) {
    return "a kernel can launch kernels on aarch64 only from CUDA 12.9 on; exclude "
           "\"*-cu128-aarch64-*\" in kbuild.toml";
  }
  if (result.printed.contains("Assembler messages") &&
      (action.label.contains(".S [") || action.label.contains(".s ["))) {
    return "a listed .S or .s file is assembled for each platform; one for another processor needs "
           "a guard, such as #ifdef __aarch64__ in a .S file, or `platforms` for its table in "
           "kbuild.toml";
  }
  return {};
}

std::string advice_for(const Action& action, const ActionResult& result, const Project& project,
                       const BackendRules& rules) {
  if (const auto header = missing_header(result.printed)) {
    return advice_for_header(*header, action, project, rules);
  }
  if (match(first_error(result.printed), ".*C\\+\\+(17|20) or later compatible compiler.*")) {
    return "these Torch headers need a newer C++ standard; remove -std from this table's flags";
  }
  if (std::string advice = rules.advice(action, result.printed); !advice.empty()) {
    return advice;
  }
  if (project.spec.framework == Framework::torch && result.printed.contains("/pybind11/")) {
    return "pybind11 and torch/extension.h need more than Python's limited API, which [torch] "
           "keeps to. Include torch/all.h, and register with TORCH_LIBRARY (`kbuild draft-binding` "
           "drafts that); or build wheels, with `kbuild init --from setup.py`";
  }
  if (match(first_error(result.printed),
            ".*u?int(8|16|32|64|ptr)_t['\"] (is undefined|does not name|was not|has not).*")) {
    return R"(from GCC 13 on, other standard headers no longer bring <cstdint>; include it, or add "-include", "cstdint" to this table's flags)";
  }
  if (result.printed.contains("`__kmpc_")) {
    return openmp_advice;
  }
  if (result.printed.contains("relocation truncated to fit")) {
    return R"(static data, such as a __device__ array and its shadow on the host, is over 2 GB; allocate it at run time, or compile its source with "-Xarch_host", "-mcmodel=medium" for HIP, "-Xcompiler=-mcmodel=medium" for CUDA or "-mcmodel=medium" for C++)";
  }
  if (std::string advice = advice_for_other_cpu(action, result); !advice.empty()) {
    return advice;
  }
  if (result.printed.contains("libxml2.so.2: cannot open")) {
    return "run `kbuild lock --update`, or import the SDK again: this kbuild brings that library";
  }
  if (was_killed(result)) {
    return "it was killed even when it ran alone, most likely for lack of memory; split the "
           "source, or build on a larger machine";
  }
  return {};
}

}  // namespace

std::string with_user_paths(std::string_view text, const Project& project) {
  if (text.empty()) {
    return {};
  }
  std::string root = (project.shown_root / "").lexically_normal();
  if (root == "." || root == "./") {
    root.clear();
  }
  std::string result = replace_all(text, hipified_sources_folder() + "/", sources_folder() + "/");
  return replace_all(result, sources_folder() + "/", root);
}

std::string first_error(const std::string& printed) {
  for (const std::string& line : split(printed, "\n")) {
    if (line.contains("error") &&
        match(line, "[^ ].*[0-9)]: (fatal |catastrophic )?error( #[-0-9D]+)?: .*")) {
      return line;
    }
  }
  return {};
}

bool blames_the_project(const std::string& printed) {
  const std::string line = first_error(printed);
  return line.starts_with(sources_folder() + "/") ||
         line.starts_with(hipified_sources_folder() + "/");
}

Strings warnings_without_numbers(const std::string& printed) {
  Strings warnings;
  for (std::string line : split(printed, "\n")) {
    std::erase_if(line, [](char byte) { return byte >= '0' && byte <= '9'; });
    if (line.contains(": warning")) {
      warnings.push_back(std::move(line));
    }
  }
  return warnings;
}

Error action_failure(const Action& action, const ActionResult& result, const Project& project,
                     const BackendRules& rules) {
  Strings argv;
  for (const std::string& word : action.argv) {
    argv.push_back(with_user_paths(word, project));
  }
  return Error(fmt::format("{} failed with status {}", action.label, result.status),
               {.detail = fmt::format("$ {}\n{}", quote_command(argv),
                                      with_user_paths(result.printed, project)),
                .hint = advice_for(action, result, project, rules)});
}

}  // namespace kbuild
