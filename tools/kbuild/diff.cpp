#include "session/diff.hpp"

#include "commands.hpp"
#include "context.hpp"
#include "diff_report.hpp"

namespace kbuild {
namespace {

struct Arguments {
  std::string before;
  std::string after;
  Strings variants;
  Strings gpu_archs;
  Strings kernels;
  Strings fail_on;
  bool disassemble = false;
  bool offline = false;
  bool allow_stale = false;
  ReportStyle style;
};

Json to_json(const std::optional<SurveyedKernel>& kernel) {
  if (!kernel) {
    return nullptr;
  }
  const auto figure = [&](Concern which) {
    const auto value = figure_of(kernel, which);
    return value ? Json(*value) : Json();
  };
  return {{"name", kernel->name},
          {"symbol", kernel->resources.name},
          {"library", kernel->library},
          {"registers", figure(Concern::registers)},
          {"spills", figure(Concern::spills)},
          {"spill_parts", kernel->resources.spill_parts},
          {"stack_bytes", figure(Concern::stack)},
          {"shared_bytes", figure(Concern::shared)},
          {"code_bytes", figure(Concern::size)}};
}

Json to_json(const ArchComparison& arch) {
  Json kernels = Json::array();
  for (const KernelComparison& kernel : arch.kernels) {
    kernels.push_back({{"name", kernel.latest().name},
                       {"status", change_name(kernel.change)},
                       {"before", to_json(kernel.before)},
                       {"after", to_json(kernel.after)}});
  }
  return {{"arch", arch.arch.target()},
          {"ptx", arch.arch.has_ptx()},
          {"status", change_name(arch.change)},
          {"kernels", std::move(kernels)},
          {"changed_symbols", arch.changed_symbols}};
}

Json to_json(const Disassembly& disassembly) {
  Json lines = Json::array();
  for (const auto& [before, after] : disassembly.lines) {
    lines.push_back({{"before", or_null(before)}, {"after", or_null(after)}});
  }
  return {{"variant", disassembly.variant},
          {"arch", disassembly.arch},
          {"kernel", disassembly.kernel},
          {"lines", std::move(lines)}};
}

Json to_json(const DiffOutcome& outcome) {
  Json json{{"ok", outcome.regressions.empty()},
            {"compared_kernels", count_compared_kernels(outcome.variants, false)},
            {"variants", Json::array()},
            {"failures", Json::array()}};
  for (const VariantComparison& variant : outcome.variants) {
    Json archs = Json::array();
    for (const ArchComparison& arch : variant.archs) {
      archs.push_back(to_json(arch));
    }
    json["variants"].push_back({{"before", or_null(variant.before)},
                                {"after", or_null(variant.after)},
                                {"status", change_name(variant.change)},
                                {"archs", std::move(archs)}});
  }
  for (const auto& [concern, message, variant, arch, kernel] : outcome.regressions) {
    json["failures"].push_back({{"kind", concern_name(concern)},
                                {"message", message},
                                {"variant", or_null(variant)},
                                {"arch", or_null(arch)},
                                {"kernel", or_null(kernel)}});
  }
  if (outcome.disassembly) {
    json["disassembly"] = to_json(*outcome.disassembly);
  }
  return json;
}

int diff(const Context& context, const Arguments& arguments) {
  if (context.json && arguments.style.markdown) {
    throw UsageError("--json and --markdown are two forms of one result",
                     {.hint = "leave one out"});
  }
  const DiffOutcome outcome = diff_builds(
      context.host, {.before = arguments.before,
                     .after = arguments.after,
                     .variants = arguments.variants,
                     .filter = {.archs = parse_arch_list(join(arguments.gpu_archs, ",")),
                                .kernels = arguments.kernels},
                     .thresholds = parse_thresholds(arguments.fail_on),
                     .disassemble = arguments.disassemble,
                     .offline = arguments.offline,
                     .allow_stale = arguments.allow_stale});
  context.print(context.json ? to_json(outcome) : Json(), describe(outcome, arguments.style));
  return outcome.regressions.empty() ? 0 : 1;
}

}  // namespace

void add_diff(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command = root.subcommand("diff", "Compare the GPU code of two builds");
  command.required("BEFORE", "", arguments->before,
                   "A project, a folder of variants, a package, a variant, a wheel or a library");
  command.required("AFTER", "", arguments->after, "Another of those");
  command.repeated("--variant", "GLOB", arguments->variants, "Only these; may be repeated");
  command.ignore_case("--variant");
  command.repeated("--gpu-arch", "LIST", arguments->gpu_archs,
                   "Only these architectures, such as sm_90,gfx942");
  command.repeated("--kernel", "TEXT", arguments->kernels,
                   "Only kernels whose name holds this; may be repeated");
  command.repeated("--fail-on", "LIST", arguments->fail_on,
                   "Exit with 1 on more registers, spills, stack, shared or size, on other code, "
                   "or on anything lost; size=5% allows some growth");
  command.flag("--all-kernels", arguments->style.all_kernels,
               "List every kernel, unchanged ones too");
  command.flag("--disassemble", arguments->disassemble,
               "Show one kernel's instructions side by side");
  command.flag("--markdown", arguments->style.markdown, "Print Markdown, for a pull request");
  command.flag("--allow-stale", arguments->allow_stale,
               "Compare a project's build even if its sources have changed since");
  command.flag("--offline", arguments->offline, "Fail rather than download a disassembler");
  command.runner_option();
  command.json_flag();
  command.on_run([arguments](Context& context) { return diff(context, *arguments); });
}

}  // namespace kbuild
