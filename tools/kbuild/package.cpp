
#include "session/package.hpp"

#include "build_arguments.hpp"
#include "commands.hpp"
#include "release_arguments.hpp"

namespace kbuild {
namespace {

struct Arguments : PackageRequest {
  BuildArguments build;
  bool splits_archs = false;
};

int package(const Context& context, Arguments& arguments) {
  if (arguments.splits_archs) {
    arguments.split_archs = arguments.build.request(context);
  }
  const PackageOutcome outcome =
      package_variants(context.host, static_cast<const PackageRequest&>(arguments));
  Json packages = Json::array();
  std::string text;
  for (const auto& [folder, manifest] : outcome.manifests) {
    packages.push_back(manifest);
    packages.back()["path"] = fs::absolute(folder).lexically_normal();
    text += folder.string() + '\n';
  }
  context.print({{"packages", packages}, {"missing", outcome.missing}, {"api", outcome.api}}, text);
  return 0;
}

}  // namespace

void add_package(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command = root.subcommand("package", "Gather built variants into a versioned tree");
  command.list("DIR", "", arguments->folders,
               "Projects, built trees and packages to merge (default: the current folder)");
  command.required("-o,--out", "FOLDER", arguments->out, "Writes FOLDER/<name>/v<version>");
  command.flag("--archives", arguments->options.archives, "Add a .tar.gz for each variant");
  command.flag("--wheels", arguments->options.wheels,
               "Add a wheel for each variant, and an index for each Torch");
  command.option("--wheel-version", "VERSION", arguments->options.wheel_version,
                 "Add wheels of this version (default: the project's)");
  command.option("--base-url", "URL", arguments->options.base_url,
                 "Where FOLDER will be served, for the page of install commands");
  command.flag("--pypi-wheel", arguments->options.pypi_wheel,
               "Add a wheel for PyPI, which holds the variants and picks one on import");
  command.repeated("--pypi-variant", "GLOB", arguments->options.pypi_variants,
                   "The same with only these variants; may be repeated");
  command.flag("--split-archs", arguments->splits_archs,
               "Also build one tree for each GPU architecture");
  command.option("--previous", "PACKAGE", arguments->previous,
                 "Compare the public API with this (default: the package that is replaced)");
  command.flag("--overwrite", arguments->overwrite,
               "Replace a package of this version, rather than add to it");
  add_tolerance_flags(command, arguments->tolerance);
  arguments->build.add_run_options(command);
  command.runner_option();
  command.json_flag();
  command.on_run([arguments](Context& context) { return package(context, *arguments); });
}

}  // namespace kbuild
