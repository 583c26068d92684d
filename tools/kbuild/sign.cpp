#include <unistd.h>

#include "commands.hpp"
#include "context.hpp"
#include "release/fitness.hpp"
#include "release/hub_login.hpp"
#include "release/signature.hpp"
#include "release/staleness.hpp"
#include "tree/metadata.hpp"

namespace kbuild {
namespace {

struct Arguments {
  std::string folder = ".";
  Signer signer;
  bool allow_failing = false;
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

  ReleaseTree tree = read_release_tree(arguments.folder);
  for (auto& [name, variant] : tree.variants) {
    variant.files.erase(std::string(signature_file));
    // The signature would cover nothing but itself.
    if (!variant.metadata.contains("digest")) {
      throw Error(variant.folder.string() + " has no digest in its metadata",
                  {.hint = "run `kbuild hash` first"});
    }
  }
  // A signature publishes nothing, so what is stale or dirty is left for `upload` to refuse.
  if (const auto project = project_beside(arguments.folder)) {
    require_fresh(tree, *project, true, host.reporter);
  }
  require_fit(tree, {.dirty = true, .failing = arguments.allow_failing}, host.reporter);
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
  command.flag("--allow-failing", arguments->allow_failing, "Sign variants that fail a check");
  command.passed_on(arguments->signer.arguments, "Arguments after -- go to `cosign sign-blob`.");
  command.json_flag();
  command.on_run([arguments](Context& context) { return sign(context, *arguments); });
}

}  // namespace kbuild
