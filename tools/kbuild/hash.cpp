#include "audit/built_tree.hpp"
#include "commands.hpp"
#include "project_arguments.hpp"
#include "tree/metadata.hpp"

namespace kbuild {
namespace {

int hash(const Context& context, const ProjectArguments& arguments) {
  Strings hashed;
  for (const fs::path& variant : find_built_variants(arguments.folder)) {
    require_inside_project(fs::canonical(arguments.folder), fs::absolute(variant));
    Json metadata = read_metadata(variant);
    metadata["digest"] = digest_field(read_variant_folder(variant));
    write_file_atomically(variant / metadata_file, to_text(metadata));
    hashed.push_back(variant);
  }
  context.print({{"variants", hashed}}, join(hashed, "\n") + '\n');
  return 0;
}

}  // namespace

void add_hash(CommandLine& root) {
  add_folder_command(root, "hash", "Write each built variant's digest into its metadata again",
                     hash);
}

}  // namespace kbuild
