#include "generate/module_link.hpp"

#include <fmt/format.h>

#include "generate/compile_groups.hpp"
#include "generate/framework.hpp"
#include "support/elf.hpp"

namespace kbuild {
namespace {

// The loader looks for it under its SONAME. Without one, the link would record its whole path.
void ship(const Entry& library, const Blob& content, const fs::path& folder, ModuleLink& link) {
  const fs::path path = library.text;
  const auto soname = ElfFile(content).soname();
  if (soname && !match(*soname, "[A-Za-z0-9_][^/]*")) {
    throw Error(fmt::format("the SONAME of {} is not a file's name", library.text),
                {.where = library.where, .hint = "link that library with a plain -soname"});
  }
  link.shipped.emplace(folder / soname.value_or(path.filename()), content);
  append_missing(link.flags, {"-Wl,-rpath,$ORIGIN"});
}

}  // namespace

ModuleLink plan_module_link(const Project& project, const Variant& variant) {
  ModuleLink link;
  const fs::path folder = fs::path(replace_all(variant.module, ".", "/")).parent_path();
  for (const Component& table : variant.kernels) {
    if (table.module != variant.module) {
      continue;
    }
    append(link.flags, texts_of(table.link_flags));
    for (const Entry& library : table.libraries) {
      const Blob& content = project.other_files.at(library.text);
      append_missing(link.libraries, {checked_path(library)});
      link.inputs.emplace(library.text, content);
      if (is_shared_library_name(library.text)) {
        ship(library, content, folder, link);
      }
    }
  }
  if (!link.flags.empty()) {
    const std::string words = join(link.flags, " ");
    std::ranges::copy_if(project.sources, std::inserter(link.inputs, link.inputs.end()),
                         [&](const auto& file) { return words.contains(file.first); });
  }
  if (variant.framework == Framework::library) {
    link.inputs = library_rules().package_files(project, {});
  }
  return link;
}

std::string response_file_of(const Strings& flags) {
  std::string text;
  for (const std::string& flag : flags) {
    text += '"' + replace_all(replace_all(flag, "\\", "\\\\"), "\"", "\\\"") + "\"\n";
  }
  return text;
}

}  // namespace kbuild
