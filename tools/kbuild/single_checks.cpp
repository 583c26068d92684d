#include <fmt/format.h>

#include "audit/abi.hpp"
#include "audit/built_tree.hpp"
#include "audit/variant_audit.hpp"
#include "commands.hpp"
#include "project_arguments.hpp"
#include "session/build.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

struct AbiArguments {
  ProjectArguments project;
  std::string manylinux = manylinux_policy;
  std::string python;
  std::string torch;
  std::string macos;
};

Version version_argument(const std::string& text) {
  const auto version = Version::parse(text);
  if (!version) {
    throw UsageError(fmt::format("'{}' is not a version", text), {.hint = "write it like 3.9"});
  }
  return *version;
}

int check_config(const Context& context, const ProjectArguments& arguments) {
  const Project project = rehearse_build(context.host, arguments.request());
  context.print({{"ok", true}, {"warnings", project.warnings}},
                fmt::format("{} is valid\n", project.spec_file));
  return 0;
}

int check_builds(const Context& context, const ProjectArguments& arguments) {
  Strings checked;
  for (const fs::path& variant : find_built_variants(arguments.folder)) {
    read_metadata(variant);
    checked.push_back(variant);
  }
  context.print({{"ok", true}, {"variants", checked}},
                fmt::format("the metadata of {} is valid\n", count_of(checked.size(), "variant")));
  return 0;
}

// Without the option, a stable-ABI variant is held to the version in its name.
std::optional<Version> torch_abi_for(const fs::path& variant, const std::string& given) {
  return given.empty() ? stable_abi_of(variant.filename()) : version_argument(given);
}

Version python_abi_for(const fs::path& variant, const std::string& given) {
  return given.empty() ? VariantName::parse(variant.filename()).value_or(VariantName{}).python
                       : version_argument(given);
}

int check_abi(const Context& context, const AbiArguments& arguments) {
  Json violations = Json::array();
  std::size_t libraries = 0;
  for (const fs::path& variant : find_built_variants(arguments.project.folder)) {
    if (!variant.string().ends_with("-linux")) {
      context.host.reporter.notice(
          fmt::format("skipped {}: it is not compiled for Linux", variant.string()));
      continue;
    }
    const AbiPolicy policy(arguments.manylinux, python_abi_for(variant, arguments.python),
                           torch_abi_for(variant, arguments.torch));
    for (const std::string& name : list_files(variant)) {
      if (!name.ends_with(".so")) {
        continue;
      }
      ++libraries;
      for (const Finding& violation : policy.violations(ElfFile(variant / name))) {
        context.host.reporter.error(
            Error(fmt::format("{}: {}", (variant / name).string(), violation.message)));
        violations.push_back({{"file", variant / name}, {"message", violation.message}});
      }
    }
  }
  context.print({{"ok", violations.empty()}, {"libraries", libraries}, {"violations", violations}},
                fmt::format("{} in {} checked\n", count_of(violations.size(), "violation"),
                            count_of(libraries, "file")));
  return violations.empty() ? 0 : 1;
}

}  // namespace

// kernel-builder's commands, each of which does a part of `check`.
void add_single_checks(CommandLine& root) {
  add_folder_command(root, "check-config", "Check the project as a build would, with no download",
                     check_config);
  add_folder_command(root, "check-builds", "Check each built variant's metadata", check_builds);

  const auto arguments = std::make_shared<AbiArguments>();
  CommandLine command =
      root.subcommand("check-abi", "Check the symbols that built libraries import");
  arguments->project.add_folder(command);
  command.option("-m,--manylinux", "POLICY", arguments->manylinux, "Default: manylinux_2_28");
  command.ignore_case("--manylinux");
  command.option("-p,--python-abi", "VERSION", arguments->python,
                 "Default: as in the variant's name, or 3.9");
  command.option("--torch-stable-abi", "VERSION", arguments->torch,
                 "Default: as in the variant's name");
  command.option("--macos", "VERSION", arguments->macos,
                 "Has no effect: only Linux variants are checked");
  command.json_flag();
  command.on_run([arguments](Context& context) { return check_abi(context, *arguments); });
}

}  // namespace kbuild
