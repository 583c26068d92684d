#include "audit/library_sets.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "audit/stable_names.hpp"
#include "spec/project.hpp"
#include "support/archive.hpp"
#include "support/elf.hpp"
#include "support/json.hpp"
#include "tree/metadata.hpp"
#include "tree/provenance.hpp"
#include "variant/variant_name.hpp"

namespace kbuild {
namespace {

using Paths = std::vector<fs::path>;

bool is_archive_name(const std::string& name) {
  return match(name, R"(.*\.(whl|zip|tar|tgz|tar\.(gz|xz|bz2|zst)))").has_value();
}

bool is_hidden(const std::string& path) { return path.starts_with('.') || path.contains("/."); }

std::string text_in(const fs::path& file, const char* pointer) {
  const Json json = Json::parse(read_file_or_empty(file), nullptr, false);
  const Json::json_pointer place(pointer);
  return json.is_object() && json.contains(place) && json.at(place).is_string()
             ? json.at(place).get<std::string>()
             : "";
}

// Where metadata.json is. A wheel has it in its package, or with its own records.
fs::path records_of(const fs::path& folder) {
  for (const std::string& place :
       {std::string(), std::string("*/"), std::string("*.dist-info/kbuild/")}) {
    if (const Paths found = expand_glob(folder, place + std::string(metadata_file));
        found.size() == 1) {
      return found.front().parent_path();
    }
  }
  return folder;
}

// A copy of a variant may have any name.
LibrarySet named_after(const fs::path& records, const std::string& own_name) {
  const std::string recorded =
      text_in(records / provenance_file, "/predicate/buildDefinition/externalParameters/variant");
  LibrarySet set{.name = VariantName::parse(own_name) || recorded.empty() ? own_name : recorded,
                 .records = records};
  set.backend = VariantName::parse(set.name).value_or(VariantName{}).backend;
  if (const std::string id = text_in(records / metadata_file, "/id"); !id.empty()) {
    set.ops_ids.push_back(id);
  }
  return set;
}

// Without metadata, the module's name tells the ops id: "_<name>_<hash>".
void add_library(LibrarySet& set, const std::string& path, const fs::path& file) {
  for (const std::string& symbol : ElfFile(file).exported_symbols()) {
    if (symbol.starts_with("PyInit__") && match(symbol, "PyInit__.+_(dev)?[0-9a-f]{7,}(_.*)?")) {
      append_missing(set.ops_ids, {symbol.substr(symbol.find('_') + 1)});
    }
  }
  const auto untagged = match(path, R"((.*)\.(abi3t?|cpython-[^./]*)\.so)");
  const std::string name =
      StableNames(set.ops_ids).without_ops_id(untagged ? untagged->front() + ".so" : path);
  set.libraries.emplace(set.libraries.contains(name) ? path : name, file);
}

LibrarySet read_set(const fs::path& folder, const std::string& own_name) {
  LibrarySet set = named_after(records_of(folder), own_name);
  for (const std::string& path : list_files(folder)) {
    // A second name for a library would count its kernels twice.
    const bool is_alias = fs::is_symlink(folder / path) &&
                          is_within(fs::weakly_canonical(folder / path), fs::canonical(folder));
    if (is_shared_library_name(path) && !is_hidden(path) && !is_alias) {
      add_library(set, path, folder / path);
    }
  }
  return set;
}

// Those of kernel-builder's older releases have no metadata.
bool is_variant(const fs::path& folder) {
  const auto name = VariantName::parse(folder.filename());
  if (name && !name->platform.empty()) {
    return true;
  }
  return name && fs::exists(folder / metadata_file);
}

void find_variants_below(const fs::path& folder, Paths& variants) {
  for (const fs::path& entry : folder_entries(folder)) {
    const std::string name = entry.filename();
    if (!fs::is_directory(entry) || is_hidden(name) || name == "temps") {
      continue;
    }
    if (is_variant(entry)) {
      variants.push_back(entry);
    } else if (!fs::is_symlink(entry)) {
      find_variants_below(entry, variants);
    }
  }
}

// Nix leaves its result behind a link, which stays there once kbuild builds the project.
fs::path output_of(const fs::path& folder) {
  const bool is_project = !spec_files_in(folder).empty();
  Paths own;
  if (is_project) {
    find_variants_below(folder / "build", own);
  }
  if (own.empty() && fs::is_directory(folder / "result")) {
    return folder / "result";
  }
  return is_project ? folder / "build" : folder;
}

std::vector<LibrarySet> sets_in_folder(const fs::path& given, const std::string& name) {
  if (is_variant(fs::canonical(given))) {
    return {read_set(given, name)};
  }
  const fs::path folder = output_of(given);
  Paths variants;
  find_variants_below(folder, variants);
  std::ranges::sort(variants);
  std::vector<LibrarySet> sets;
  for (const fs::path& variant : variants) {
    if (std::ranges::contains(sets, variant.filename().string(), &LibrarySet::name)) {
      throw UsageError(fmt::format("{} holds {} more than once", name, variant.filename().string()),
                       {.hint = fmt::format("name one folder of variants, such as {}",
                                            variant.parent_path().string())});
    }
    sets.push_back(read_set(variant, variant.filename()));
  }
  if (sets.empty() && fs::is_directory(folder)) {
    if (LibrarySet whole = read_set(folder, name);
        !whole.libraries.empty() || !whole.ops_ids.empty()) {
      sets.push_back(std::move(whole));
    }
  }
  return sets;
}

std::vector<LibrarySet> sets_in_archive(const fs::path& file, const fs::path& scratch) {
  const fs::path folder = scratch / file.filename();
  unpack_archive(file, folder, [](const std::string& member) {
    const bool is_wanted = is_shared_library_name(member) || member.ends_with(metadata_file) ||
                           member.ends_with(provenance_file);
    return is_wanted ? std::optional(member) : std::nullopt;
  });
  return sets_in_folder(folder, file.filename());
}

std::vector<LibrarySet> sets_at(const fs::path& path, const fs::path& scratch) {
  if (!fs::exists(path)) {
    throw Error(fmt::format("{} does not exist", path.string()),
                {.hint = "name a project, a folder of variants, a package or a library"});
  }
  if (fs::is_directory(path)) {
    std::vector<LibrarySet> sets = sets_in_folder(path, fs::canonical(path).filename());
    if (sets.empty()) {
      for (const fs::path& file : expand_glob(path, "*")) {
        append(sets, is_archive_name(file) ? sets_in_archive(file, scratch) : decltype(sets){});
      }
    }
    return sets;
  }
  if (is_archive_name(path)) {
    return sets_in_archive(path, scratch);
  }
  LibrarySet set = named_after(fs::absolute(path).parent_path(), path.filename());
  add_library(set, path.filename(), path);
  return {set};
}

}  // namespace

std::vector<LibrarySet> find_library_sets(const fs::path& path, const fs::path& scratch) {
  std::vector<LibrarySet> sets = sets_at(path, scratch);
  if (sets.empty()) {
    throw Error(fmt::format("{} holds no built variant and no library", path.string()),
                {.hint = "run `kbuild build` first"});
  }
  return sets;
}

}  // namespace kbuild
