#include "release/signature.hpp"

#include <fmt/format.h>

#include "tree/metadata.hpp"

namespace kbuild {
namespace {

bool is_bundle_for(const Blob& bundle, const Digest& metadata) {
  const Json parsed = Json::parse(bundle.read(), nullptr, false);
  const Json::json_pointer digest("/messageSignature/messageDigest");
  // A larger key brings another hash function, and only a verifier can judge that bundle.
  return parsed.contains(digest / "digest") && parsed.contains(digest / "algorithm") &&
         (parsed.at(digest / "algorithm") != "SHA2_256" ||
          parsed.at(digest / "digest") == metadata.base64());
}

bool has_option(const Strings& arguments, const char* pattern) {
  return std::ranges::any_of(arguments, [&](const std::string& argument) {
    return match(argument.substr(0, argument.find('=')), pattern).has_value();
  });
}

// With these, cosign contacts no service, so a private kernel stays out of the public log.
Strings without_services(const Strings& own_arguments, const fs::path& scratch) {
  if (has_option(own_arguments, "--signing-config")) {
    return {};
  }
  // cosign refuses or ignores these older options beside a signing config.
  if (has_option(own_arguments,
                 "--(tlog-upload|use-signing-config|issue-certificate|oidc-issuer|"
                 "(rekor|fulcio|timestamp-server)-url)")) {
    return {"--use-signing-config=false", "--tlog-upload=false"};
  }
  const fs::path services = scratch / "services.json";
  write_file(services,
             to_text({{"mediaType", "application/vnd.dev.sigstore.signingconfig.v0.2+json"}}));
  // cosign would fetch the public one otherwise.
  const fs::path root = scratch / "root.json";
  write_file(root,
             to_text({{"mediaType", "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}}));
  return {"--signing-config", services, "--trusted-root", root};
}

}  // namespace

void sign_variant(const Host& host, const Signer& signer, const fs::path& folder) {
  const TempDir scratch = host.store.scratch();
  const fs::path bundle = scratch.path() / "bundle";
  const fs::path metadata = fs::absolute(folder / metadata_file);
  Strings argv{signer.cosign, "sign-blob", "--yes", "--bundle", bundle};
  if (!signer.key.empty()) {
    argv.push_back("--key=" + signer.key);
    append(argv, without_services(signer.arguments, scratch.path()));
  }
  append(argv, signer.arguments);
  argv.push_back(metadata);
  const ProcessResult result = run_process(
      {.argv = argv, .environment = host.environment, .interactive = signer.interactive},
      host.stop);
  if (!result.succeeded() || !fs::exists(bundle) ||
      !is_bundle_for(Blob(read_file(bundle)), Digest::of_file(metadata))) {
    throw Error(fmt::format("cosign could not sign {}", folder.string()),
                {.detail = result.output,
                 .hint = signer.key.empty()
                             ? "signing without --key needs cosign 3 and an OIDC identity; in "
                               "GitHub Actions, grant `id-token: write`"
                             : "check the key and COSIGN_PASSWORD, and that cosign is version 3"});
  }
  write_file_atomically(folder / signature_file, read_file(bundle));
}

bool has_outdated_signature(const BuiltVariant& variant) {
  const auto bundle = variant.files.find(std::string(signature_file));
  return bundle != variant.files.end() &&
         !is_bundle_for(bundle->second, variant.files.at(std::string(metadata_file)).digest());
}

}  // namespace kbuild
