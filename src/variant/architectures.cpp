#include "variant/architectures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/flags.hpp"
#include "spec/source_kind.hpp"

namespace kbuild {
namespace {

struct Remarks {
  Strings notices;
  Strings warnings;
};

std::string listed(const GpuArchs& archs) { return join(texts_of(archs), ", "); }

GpuArchs of_backend(GpuArchs archs, Backend backend) {
  std::erase_if(archs, [&](const GpuArch& arch) { return arch.backend() != backend; });
  return archs;
}

// The side with a suffix wins, since the other runs there too. PTX follows the request.
GpuArchs matches(const GpuArchs& declared, const GpuArchs& requested) {
  if (declared.empty()) {
    return requested;
  }
  GpuArchs found;
  for (const GpuArch& request : requested) {
    for (const GpuArch& arch : declared) {
      if (arch.processor() != request.processor()) {
        continue;
      }
      if (request.suffix().empty()) {
        found.push_back(arch.with_ptx(request.has_ptx()));
      } else if (arch.suffix().empty() || arch.suffix() == request.suffix() ||
                 (arch.suffix() == "f" && request.suffix() == "a")) {
        found.push_back(request);
      }
    }
  }
  return normalized(found);
}

GpuArchs buildable(GpuArchs archs, const Compute& compute) {
  std::erase_if(archs, [&](const GpuArch& arch) { return !compute.can_build(arch); });
  return archs;
}

// What the kernel asks for, before the compiler has its say.
GpuArchs wanted(const Component& kernel, const Compute& compute, const GpuArchs& requested) {
  if (requested.empty()) {
    return kernel.archs.empty() ? compute.default_archs : kernel.archs;
  }
  if (GpuArchs found = matches(kernel.archs, requested); !found.empty()) {
    return found;
  }
  const GpuArchs possible = buildable(kernel.archs, compute);
  return possible.empty() ? kernel.archs : GpuArchs{possible.front()};
}

void check_requests(const Variant& variant, const GpuArchs& requested, Remarks& remarks) {
  GpuArchs unused;
  for (const GpuArch& request : requested) {
    if (std::ranges::none_of(variant.kernels, [&](const Component& kernel) {
          return has_gpu_code(kernel) && !matches(kernel.archs, {request}).empty();
        })) {
      unused.push_back(request);
    }
  }
  const auto first = std::ranges::find_if(variant.kernels, has_gpu_code);
  if (unused.empty() || first == variant.kernels.end()) {
    return;
  }
  const std::string message = fmt::format("no {} kernel declares {}, which --gpu-arch asks for",
                                          variant.target.compute.name, listed(unused));
  if (unused.size() == requested.size()) {
    throw Error(message, {.where = first->where,
                          .hint = fmt::format("ask for one of {}, or add it to {}",
                                              listed(archs_of(variant.kernels)),
                                              device_of(variant.backend)->archs_key)});
  }
  append_missing(remarks.warnings, {message});
}

GpuArchs choose(const Component& kernel, const Variant& variant, const GpuArchs& requested,
                Remarks& remarks) {
  const Compute& compute = variant.target.compute;
  GpuArchs dropped = wanted(kernel, compute, requested);
  GpuArchs chosen = buildable(dropped, compute);
  std::erase_if(dropped, [&](const GpuArch& arch) { return contains(chosen, arch); });
  if (chosen.empty()) {
    throw Error(fmt::format("the compiler of {} can build none of the architectures of [{}]: {}",
                            variant.name, kernel.name, listed(dropped)),
                {.where = kernel.where,
                 .detail = fmt::format("{} builds: {}", compute.name, listed(compute.archs)),
                 .hint = device_of(variant.backend)->other_sdk_advice});
  }
  if (!dropped.empty()) {
    append_missing(remarks.warnings, {fmt::format("{} cannot build {}; [{}] is built for the rest",
                                                  compute.name, listed(dropped), kernel.name)});
  }
  if (!requested.empty() && matches(kernel.archs, requested).empty()) {
    append_missing(remarks.notices,
                   {fmt::format("[{}] declares none of --gpu-arch; it is built for {}, since the "
                                "binding needs its symbols",
                                kernel.name, listed(chosen))});
  }
  return chosen;
}

// Whether the code reaches all the GPUs that code for `arch` would.
bool serves(const GpuArchs& built, const GpuArch& arch) {
  return std::ranges::any_of(built, [&](const GpuArch& code) {
    const bool is_narrower = code.device().suffix_is_mode
                                 ? !code.suffix().empty()
                                 : code.suffix() == "a" && arch.suffix() == "f";
    return code.processor() == arch.processor() && (code.has_ptx() || !arch.has_ptx()) &&
           (code.suffix() == arch.suffix() || !is_narrower);
  });
}

// The device link makes one image for each architecture, in which a missing table does not show.
void check_device_link(const Variant& variant, Remarks& remarks) {
  std::vector<Component> linked = variant.kernels;
  std::erase_if(linked, [](const Component& kernel) {
    return !has_gpu_code(kernel) || !asks_for_device_link(texts_of(kernel.gpu_flags));
  });
  for (const Component& kernel : linked) {
    GpuArchs lacking = archs_of(linked);
    std::erase_if(lacking, [&](const GpuArch& arch) {
      return std::ranges::contains(kernel.archs, arch.processor(), &GpuArch::processor);
    });
    if (!lacking.empty()) {
      append_missing(remarks.warnings,
                     {fmt::format("[{}] lacks {}, for which other relocatable device code is "
                                  "linked; its kernels may be missing there",
                                  kernel.name, listed(lacking))});
    }
  }
}

}  // namespace

bool is_for(const Machine& machine, const Component& kernel) {
  return kernel.platforms.empty() || contains(kernel.platforms, &machine);
}

std::vector<Component> kernels_for(const Spec& spec, const Target& target) {
  const Compute& compute = target.compute;
  std::vector<Component> kernels;
  for (const Component& kernel : spec.kernels) {
    if (kernel.backend == compute.backend && is_for(*target.machine, kernel) &&
        VersionRange{.min = kernel.oldest_sdk}.admits(compute.version)) {
      kernels.push_back(kernel);
    }
  }
  return kernels;
}

bool can_build_all(const Spec& spec, const Target& target, const GpuArchs& requested) {
  const Compute& compute = target.compute;
  const GpuArchs own = of_backend(requested, compute.backend);
  return compute.backend == Backend::cpu ||
         std::ranges::all_of(kernels_for(spec, target), [&](const Component& kernel) {
           return !has_gpu_code(kernel) ||
                  !buildable(wanted(kernel, compute, own), compute).empty();
         });
}

void adopt_binding(const Component& binding, Variant& variant) {
  if (variant.is_compiled() && has_gpu_code(binding) &&
      std::ranges::none_of(variant.kernels, has_gpu_code)) {
    variant.kernels.push_back(binding);
  }
}

void assign_architectures(std::vector<Variant>& variants, const GpuArchs& requested,
                          Reporter& reporter) {
  Remarks remarks;
  GpuArchs unused = requested;
  for (Variant& variant : variants) {
    if (!variant.is_compiled() || variant.backend == Backend::cpu) {
      continue;
    }
    const GpuArchs own = of_backend(requested, variant.backend);
    std::erase_if(unused, [&](const GpuArch& arch) { return contains(own, arch); });
    check_requests(variant, own, remarks);
    for (Component& kernel : variant.kernels) {
      if (!has_gpu_code(kernel)) {
        kernel.archs.clear();
        continue;
      }
      // Where the spec declares none, --gpu-arch is the author's own choice.
      GpuArchs omitted = buildable(kernel.archs, variant.target.compute);
      kernel.archs = choose(kernel, variant, own, remarks);
      std::erase_if(omitted, [&](const GpuArch& arch) { return serves(kernel.archs, arch); });
      append(variant.omitted_archs, omitted);
    }
    variant.omitted_archs = normalized(variant.omitted_archs);
    check_device_link(variant, remarks);
  }
  if (!unused.empty()) {
    remarks.warnings.push_back(fmt::format(
        "--gpu-arch {} has no effect: no selected variant compiles for it", listed(unused)));
  }
  for (const std::string& text : remarks.notices) {
    reporter.notice(text);
  }
  for (const std::string& text : remarks.warnings) {
    reporter.warning(text);
  }
}

GpuArchs archs_of(const std::vector<Component>& kernels) {
  GpuArchs archs;
  for (const Component& kernel : kernels) {
    append(archs, kernel.archs);
  }
  return normalized(archs);
}

}  // namespace kbuild
