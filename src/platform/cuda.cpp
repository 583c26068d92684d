#include "platform/device.hpp"
#include "platform/machine.hpp"

namespace kbuild {
namespace {

std::optional<ArchParts> parse_capability(const std::string& text) {
  const auto groups = match(text, R"(([1-9][0-9]{0,5})\.([0-9])([af]?)(\+ptx)?)").or_else([&] {
    return match(text, R"(sm_?([1-9][0-9]{0,5})([0-9])([af]?)(\+ptx)?)");
  });
  if (!groups) {
    return std::nullopt;
  }
  const std::string& major = groups->at(0);
  const std::string& minor = groups->at(1);
  return ArchParts{.generation = std::stoul(major),
                   .processor = major + "." + minor,
                   .suffix = groups->at(2),
                   .ptx = !groups->at(3).empty(),
                   .compiler_name = "sm_" + major + minor,
                   .capability = std::stoul(major + minor)};
}

// The GPUs in Tegra chips. Machine code does not pass between one of these and another GPU.
bool is_integrated(std::uint64_t capability) {
  return contains(std::array<std::uint64_t, 5>{53, 62, 72, 87, 101}, capability);
}

bool capability_serves(const GpuArch& code, const GpuArch& gpu) {
  const std::uint64_t built = code.capability();
  const std::uint64_t own = gpu.capability();
  if (code.suffix() == "a") {
    return built == own;
  }
  // CUDA 13 renamed 10.1 to 11.0.
  if (built == own || (built == 101 && own == 110)) {
    return true;
  }
  const bool is_alike = built / 10 == own / 10 && !is_integrated(built) && !is_integrated(own);
  return built < own && (is_alike || (code.has_ptx() && code.suffix().empty()));
}

Strings ask_the_driver(const Environment& environment, const std::stop_token& stop) {
  const auto program = find_on_path(environment, "nvidia-smi");
  if (!program) {
    return {};
  }
  const Command query{.argv = {*program, "--query-gpu=compute_cap", "--format=csv,noheader"},
                      .environment = environment};
  Strings lines = split(run_process(query, stop).output, "\r\n");
  std::erase_if(lines, [](const std::string& line) { return !match(line, "[0-9]+\\.[0-9]"); });
  return lines;
}

Environment nvcc_variables(const Machine& machine) {
  std::string flags = "-ccbin=" + std::string(machine.triple) + "-g++";
  if (machine != build_machine) {
    flags +=
        " --target-directory=" + std::string(build_machine.name) + " -L/opt/kbuild/cuda-target/lib";
  }
  return {{"NVCC_PREPEND_FLAGS", flags}};
}

}  // namespace

DeviceTraits cuda_traits() {
  const std::string libraries = std::string(build_machine.cuda_target) + "/lib";
  return {.backend = Backend::cuda,
          .title = "CUDA",
          .variant_prefix = "cu",
          .client_class = "CUDAProperties",
          .archs_key = "cuda-capabilities",
          .flags_key = "cuda-flags",
          .arch_examples = R"("8.0", "9.0a", "10.0f" or "9.0+PTX")",
          .other_sdk_advice =
              "choose other toolkits with --variant, or bound them with "
              "cuda-minver or [general.cuda] minver and maxver",
          .openmp_flag = "-Xcompiler=-fopenmp",
          .parse_arch = parse_capability,
          .runs_on = capability_serves,
          .has_ptx = true,
          .device_file = "/dev/nvidiactl",
          .local_gpus = ask_the_driver,
          .visible_devices_variable = "CUDA_VISIBLE_DEVICES",
          .driver_library = "libcuda.so.1",
          .sdk_program_folder = "bin",
          .sdk_library_folders = {libraries, libraries + "/stubs"},
          .torch_library = "libtorch_cuda.so",
          .torch_version_fields = {"cuda"},
          .torch_index = [](const Version& sdk) { return "cu" + sdk.compact(); },
          .torch_archs_variable = "TORCH_CUDA_ARCH_LIST",
          .cmake_archs_variable = "CUDAARCHS",
          .shell_variables = nvcc_variables};
}

}  // namespace kbuild
