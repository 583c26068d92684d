#pragma once

#include "release/release_tree.hpp"
#include "toolchain/host.hpp"

namespace kbuild {

struct Signer {
  fs::path cosign;
  std::string key;  // A file or a KMS URI. Empty for Sigstore's keyless signing.
  Strings arguments;
  bool interactive = false;  // cosign may ask for a password or a login.
};

// Signs metadata.json, whose digest covers all other files, and puts the bundle beside it.
void sign_variant(const Host& host, const Signer& signer, const fs::path& folder);

// Whether the variant has a bundle that was made for another metadata.json.
bool has_outdated_signature(const BuiltVariant& variant);

}  // namespace kbuild
