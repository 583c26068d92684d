#include "release/pypi_wheel.hpp"

#include <fmt/format.h>

#include <functional>

#include "release/import_hooks.hpp"
#include "spec/extension.hpp"
#include "tree/zip_layout.hpp"
#include "variant/selection.hpp"

namespace kbuild {
namespace {

using Parts = std::map<std::string, Wheel>;  // By variant.

void require_acceptable(const std::string& variant, const Wheel& wheel) {
  const auto refuse = [&](const std::string& reason, const std::string& hint) {
    throw Error(fmt::format("PyPI would refuse a wheel with {}: {}", variant, reason),
                {.hint = hint});
  };
  if (wheel.platform_tag.starts_with("linux_")) {
    refuse("a library breaks the manylinux policy",
           "see `kbuild check`, or choose other variants with --pypi-variant");
  }
  if (const std::string version = wheel.metadata.value_of("Version"); !is_public_version(version)) {
    refuse("its version is " + version, "give one without '+', with --wheel-version");
  }
  for (const auto& [field, value] : wheel.metadata.fields) {
    if (field == "Requires-Dist" && match(value, "[^;]*@.*")) {
      refuse("it requires a URL: " + value, "depend on a release that PyPI has");
    }
  }
}

bool is_same_in_all(const Parts& parts, const std::string& path, const Blob& file) {
  return std::ranges::all_of(parts, [&](const Parts::value_type& part) {
    const auto own = part.second.files.find(path);
    return own != part.second.files.end() && own->second.digest() == file.digest();
  });
}

// Tools that import nothing, such as type checkers, find a copy of the Python files in their usual
// places. The first to be imported of each package then leads Python into the chosen variant.
void add_usual_places(const Parts& parts, const std::string& holder, Wheel& wheel) {
  FileSet all;
  for (const auto& [variant, part] : parts) {
    all.insert(part.files.begin(), part.files.end());
  }
  for (const auto& [path, file] : all) {
    if (match(path, R"(.*\.pyi?|.*/py\.typed)") ||
        (!import_root_of(path, all) && is_same_in_all(parts, path, file))) {
      wheel.files.emplace(path, file);
    }
  }
  for (const std::string& root : import_roots(all)) {
    const std::string entry = root + (all.contains(root + "/__init__.py") ? "/__init__.py" : ".py");
    if (!all.contains(entry) || !is_same_in_all(parts, entry, all.at(entry))) {
      wheel.files.insert_or_assign(
          entry, Blob(fmt::format("\"\"\"Added by kbuild: stands for this module of the variant "
                                  "that fits Torch.\"\"\"\n\n"
                                  "import {0}\n\n{0}.become_part_of({0}.VARIANT, __name__)\n",
                                  holder)));
      continue;
    }
    const Blob leading = with_first_statement(
        all.at(entry),
        fmt::format(R"(__import__("{}").move_into_variant(globals(), "{}"))", holder, entry));
    wheel.files.insert_or_assign(entry, leading);
    // inspect reads the file that __file__ names, so its lines must agree.
    for (const std::string& variant : keys_of(parts)) {
      wheel.files.insert_or_assign(fmt::format("{}/{}/{}", holder, variant, entry), leading);
    }
  }
}

// Python's tools do not look into the zip layout's archive.
std::optional<Wheel> part_of(BuiltVariant variant, const std::string& version,
                             const std::optional<Blob>& card) {
  variant.files = unzipped(variant.files, variant.metadata);
  return bare_wheel(variant, version, card);
}

// It requires no Torch release, so installing it never replaces one.
Wheel combined(const Parts& parts) {
  // A Python-only variant has the loosest tags, and the others' are equal.
  const Wheel& strictest =
      std::ranges::max_element(parts, {}, [](const Parts::value_type& part) {
        return std::pair(part.second.python_tag != "py3-none", part.second.platform_tag != "any");
      })->second;
  Wheel wheel = strictest;
  wheel.files.clear();
  std::erase_if(wheel.info, [](const auto& file) { return file.first.starts_with("kbuild/"); });
  const std::string name = wheel.metadata.value_of("Name");
  const std::string holder = fmt::format("_{}_variants", replace_all(name, "-", "_"));
  Json facts{{"project", name}, {"version", wheel.metadata.value_of("Version")}};
  for (const auto& [variant, part] : parts) {
    facts["variants"].push_back(match_facts_of(variant, part.files));
    add_under(wheel.files, holder + "/" + variant, part.files);
    add_under(wheel.info, "kbuild/" + variant, files_under(part.info, "kbuild"));
    add_under(wheel.info, "sboms", files_under(part.info, "sboms"));
    for (const auto& field : part.metadata.fields) {
      if (field.first == "Requires-Dist") {
        append_missing(wheel.metadata.fields, {field});
      }
    }
  }
  append_missing(wheel.metadata.fields, {{"Requires-Dist", "torch"}});
  wheel.files.emplace(holder + "/__init__.py",
                      module_with_facts("torch_match.py", facts, "VARIANT = pick_variant(FACTS)"));
  add_usual_places(parts, holder, wheel);
  // A kernel's `pyext` lists endings, and so leaves out PEP 561's marker.
  if (!VariantName::parse(parts.begin()->first).value().is_extension) {
    wheel.files.emplace(replace_all(name, "-", "_") + "/py.typed", Blob(std::string()));
  }
  return wheel;
}

// Python-only variants go with each platform's.
std::vector<Parts> split_by_platform(const Parts& parts) {
  std::map<std::string, Parts> by_tag;
  for (const auto& part : parts) {
    by_tag[part.second.platform_tag].insert(part);
  }
  const Parts anywhere = by_tag["any"];
  by_tag.erase("any");
  std::vector<Parts> sets;
  for (auto& [tag, own] : by_tag) {
    own.insert(anywhere.begin(), anywhere.end());
    sets.push_back(std::move(own));
  }
  return sets.empty() ? std::vector{anywhere} : sets;
}

}  // namespace

std::vector<Wheel> pypi_wheels(const ReleaseTree& tree, const Strings& patterns,
                               const std::string& version) {
  for (const std::string& pattern : patterns) {
    require_match(pattern, keys_of(tree.variants));
  }
  std::map<std::string, Parts> by_python;
  for (const auto& [variant, built] : tree.variants) {
    if (!patterns.empty() &&
        std::ranges::none_of(patterns, std::bind_back(glob_matches, variant))) {
      continue;
    }
    const VariantName name = VariantName::parse(variant).value_or(VariantName{});
    const auto wheel = part_of(built, version, tree.card);
    if (!wheel || name.framework != "torch" || !match(name.backend, "(cpu|cuda|rocm)?")) {
      throw Error(
          fmt::format("a wheel that picks by the installed Torch cannot hold {}", variant),
          {.hint = "choose Torch's variants for the CPU, CUDA and ROCm with --pypi-variant, "
                   "or use --wheels"});
    }
    require_acceptable(variant, *wheel);
    by_python[name.is_extension ? wheel->python_tag : ""].emplace(variant, *wheel);
  }
  std::vector<Wheel> wheels;
  for (const auto& [python, parts] : by_python) {
    std::ranges::transform(split_by_platform(parts), std::back_inserter(wheels), combined);
  }
  return wheels;
}

}  // namespace kbuild
