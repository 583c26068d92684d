

#include "session/shell.hpp"

#include "build_arguments.hpp"
#include "commands.hpp"

namespace kbuild {
namespace {

struct Arguments {
  BuildArguments build;
  Strings command;
};

}  // namespace

void add_shell(CommandLine& root) {
  for (const auto& [name, summary] : {std::pair("shell", "Open a shell in a variant's toolchain"),
                                      std::pair("devshell", "kernel-builder's name for shell")}) {
    const auto arguments = std::make_shared<Arguments>();
    CommandLine command = root.subcommand(name, summary);
    arguments->build.project.add_selection(command);
    command.repeated("--gpu-arch", "LIST", arguments->build.project.gpu_archs,
                     "Set CUDAARCHS or HIPARCHS to these GPUs");
    arguments->build.project.add_fetch_options(command);
    arguments->build.add_nix_options(command);
    command.passed_on(arguments->command, "A command after -- is run in place of the shell.");
    command.on_run([arguments](Context& context) {
      return run_in_toolchain(context.host, arguments->build.project.request(), arguments->command);
    });
  }
}

}  // namespace kbuild
