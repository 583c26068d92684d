#include "backend/cuda/nvcc_steps.hpp"

#include <algorithm>
#include <utility>

namespace kbuild {
namespace {

constexpr std::string_view host_compiler = "*g++";

// Gives the old name.
std::string rename_value(Strings& argv, std::string_view option, std::string_view name) {
  return temporary_name(std::exchange(value_of(argv, option), in_tmp(name)));
}

NvccSteps::DevicePass read_pass(StepList& list, std::string& stub) {
  NvccSteps::DevicePass pass{.preprocess = list.take(host_compiler), .cicc = list.take("cicc")};
  const std::string source = rename_value(pass.preprocess, "-o", NvccSteps::device_source);
  replace_word(pass.cicc, in_tmp(source), in_tmp(NvccSteps::device_source));
  pass.ptx = rename_value(pass.cicc, "-o", NvccSteps::device_ptx);
  stub = rename_value(pass.cicc, "--stub_file_name", NvccSteps::device_stub);
  rename_value(pass.cicc, "--gen_c_file_name", "device.cudafe1.c");
  rename_value(pass.cicc, "--gen_device_file_name", "device.cudafe1.gpu");
  rename_value(pass.cicc, "--module_id_file_name", NvccSteps::module_id);
  pass.cicc.insert(pass.cicc.begin() + 1, "--gen_module_id_file");
  while (list.next_is("ptxas")) {
    NvccSteps::Assembly assembly{.ptxas = list.take("ptxas")};
    replace_word(assembly.ptxas, in_tmp(pass.ptx), in_tmp(NvccSteps::device_ptx));
    if (contains(assembly.ptxas, "-o")) {
      assembly.cubin = rename_value(assembly.ptxas, "-o", NvccSteps::device_cubin);
    }
    require_self_contained(assembly.ptxas);
    pass.assemblies.push_back(std::move(assembly));
  }
  require_self_contained(pass.cicc);
  return pass;
}

std::string file_after(const Strings& argv, std::string_view option) {
  const auto found =
      std::ranges::find_if(argv, [&](const std::string& word) { return word.starts_with(option); });
  return temporary_name(found == argv.end() ? "" : found->substr(option.size()));
}

}  // namespace

NvccSteps read_nvcc_steps(StepList list) {
  NvccSteps steps{.preprocess = list.take(host_compiler), .cudafe = list.take("cudafe++")};
  steps.preprocessed = temporary_name(value_of(steps.preprocess, "-o"));
  steps.host_source = temporary_name(value_of(steps.cudafe, "--gen_c_file_name"));
  rename_value(steps.cudafe, "--module_id_file_name", NvccSteps::module_id);
  do {
    steps.passes.push_back(read_pass(list, steps.stub));
  } while (!list.next_is("fatbinary"));

  steps.fatbinary = list.take("fatbinary");
  steps.fatbin = file_after(steps.fatbinary, "--create=");
  steps.fatbin_source = file_after(steps.fatbinary, "--embedded-fatbin=");
  std::erase(steps.fatbinary, "--embedded-fatbin=" + in_tmp(steps.fatbin_source));

  require_self_contained(steps.cudafe);
  require_self_contained(steps.fatbinary);

  steps.host_compile = list.take(host_compiler);
  list.require_end();
  if (steps.stub != value_of(steps.cudafe, "--stub_file_name") ||
      !contains(steps.host_compile, in_tmp(steps.host_source)) ||
      value_of(steps.host_compile, "-x") != "c++" || !contains(steps.host_compile, "-c")) {
    throw NotUnderstood("its host code is compiled in an unknown way");
  }
  return steps;
}

}  // namespace kbuild
