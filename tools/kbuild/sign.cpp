#include <unistd.h>

#include "commands.hpp"
#include "context.hpp"
#include "release/hub_login.hpp"
#include "release/signature.hpp"
#include "release_arguments.hpp"
#include "session/release_checks.hpp"
#include "tree/metadata.hpp"

namespace kbuild {
namespace {

struct Arguments {
  std::string folder = ".";
  Signer signer;
  Tolerance tolerance;
};

int sign(Context& context, Arguments arguments) {
  Host& host = context.host;
  const auto cosign = find_on_path(host.environment, "cosign");
  if (!cosign) {
    throw Error(
        "cosign is not on PATH",
        {.hint = "install cosign 3, from conda-forge or https://github.com/sigstore/cosign"});
  }
  arguments.signer.cosign = *cosign;
  arguments.signer.interactive = isatty(STDIN_FILENO) != 0 && !context.json;
  host.environment = without_hub_secrets(host.environment);

  Gate gate(arguments.tolerance, host.reporter);
  ReleaseTree tree =
      merge_trees({read_for_release(host, gate, arguments.folder)}, gate, host.reporter);
  Strings undigested;
  for (auto& [name, variant] : tree.variants) {
    variant.files.erase(std::string(signature_file));
    if (!variant.metadata.contains("digest")) {
      undigested.push_back(variant.folder);
    }
  }
  if (!undigested.empty()) {
    gate.refuse({.message = "each of these has no digest in its metadata, so a signature would "
                            "cover none of its files",
                 .lines = undigested,
                 .remedy = "run `kbuild hash` first"});
  }
  check_fitness(host, gate, tree);
  gate.require_open();
  Strings bundles;
  for (const auto& [name, variant] : tree.variants) {
    sign_variant(host, arguments.signer, variant.folder);
    bundles.push_back(variant.folder / signature_file);
  }
  context.print({{"signatures", bundles}}, join(bundles, "\n") + '\n');
  return 0;
}

}  // namespace

void add_sign(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command = root.subcommand("sign", "Sign built variants with cosign");
  command.option("DIR", "", arguments->folder,
                 "A project, a built tree or a package (default: the current folder)");
  command.option("--key", "KEY", arguments->signer.key,
                 "A key file or KMS URI (default: keyless, in Sigstore's public log)");
  add_tolerance_flags(command, arguments->tolerance, &Tolerance::api_change);
  command.passed_on(arguments->signer.arguments, "Arguments after -- go to `cosign sign-blob`.");
  command.json_flag();
  command.on_run([arguments](Context& context) { return sign(context, *arguments); });
}

}  // namespace kbuild
