#include "generate/compile_groups.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>

#include "generate/cpu_flags.hpp"
#include "generate/cxx_standard.hpp"
#include "generate/python_headers.hpp"
#include "generate/quoting.hpp"
#include "spec/flags.hpp"
#include "spec/source_kind.hpp"
#include "support/include_graph.hpp"
#include "variant/architectures.hpp"

namespace kbuild {
namespace {

using Owners = std::vector<const Component*>;

std::optional<Language> language_of(const Entry& source, const Project& project,
                                    const Variant& variant) {
  switch (kind_of(source.text)) {
    case SourceKind::c:
      // As Torch's extension builder has it.
      return project.spec.is_extension() ? Language::cxx : Language::c;
    case SourceKind::cxx:
      return Language::cxx;
    case SourceKind::assembly:
      return project.unassembled.contains(source.text) ? std::nullopt
                                                       : std::optional(Language::assembly);
    case SourceKind::other:
      return std::nullopt;
    case SourceKind::cuda:
    case SourceKind::hip:
      break;
  }
  const auto language = rules_for(variant.backend).gpu_language(source.text);
  if (!language) {
    throw Error(
        fmt::format("the {} backend cannot compile '{}'", backend_name(variant.backend),
                    source.text),
        {.where = source.where,
         .hint = "list .cu files in a cuda or rocm kernel, and .hip files in a rocm kernel"});
  }
  return language;
}

std::string unique_name(const Owners& owners, Language language,
                        const std::vector<CompileGroup>& groups) {
  std::string stem;
  for (const Component* owner : owners) {
    stem += owner->name.substr(0, 40) + "_";
  }
  std::ranges::replace_if(stem, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  stem = stem.substr(0, 80) + to_lower(language_name(language));
  std::string name = stem;
  for (int copy = 2; std::ranges::contains(groups, name, &CompileGroup::name); ++copy) {
    name = fmt::format("{}_{}", stem, copy);
  }
  return name;
}

// A table that names no release gets the newest. Each older one gets namespaces of its own, or the
// linker would take a template of one release for that of another.
void choose_cutlass(const Owners& owners, const Variant& variant, CompileGroup& group) {
  if (variant.cutlass_by_table.empty()) {
    return;
  }
  const std::string newest = std::ranges::max(variant.cutlass_by_table | std::views::values);
  group.cutlass = newest;
  for (const Component* owner : owners) {
    if (variant.cutlass_by_table.contains(owner->name)) {
      group.cutlass = variant.cutlass_by_table.at(owner->name);
    }
  }
  if (group.cutlass != newest) {
    const std::string name = join(split(group.cutlass, "-."), "_");
    append(group.flags, {"-Dcutlass=" + name, "-Dcute=cute_of_" + name});
  }
}

// Any of the tables may call the source's code, so it may use only the instructions that all have.
// The compiler tells what those are, when CMake configures.
void set_cpu_flags_aside(const Machine& machine, std::vector<Strings>& flag_lists,
                         CompileGroup& group) {
  std::vector<Strings> rest = flag_lists;
  std::vector<Strings> cpu_flags;
  for (Strings& flags : rest) {
    append_missing(cpu_flags, {extract_cpu_flags(machine, flags)});
  }
  if (cpu_flags.size() > 1) {
    flag_lists = std::move(rest);
    group.cpu_flags_by_table = std::move(cpu_flags);
  }
}

// A source in several tables gets the flags, folders and architectures of them all.
CompileGroup describe_group(const Owners& owners, Language language, const Variant& variant) {
  const BackendRules& rules = rules_for(variant.backend);
  const bool on_gpu = is_gpu_language(language);
  CompileGroup group{.language = language};
  std::vector<Strings> flag_lists;
  for (const Component* owner : owners) {
    group.components.push_back(owner->name);
    for (const Entry& include : owner->includes) {
      append_missing(group.includes, {checked_path(include)});
    }
    const bool lists_cuda = std::ranges::any_of(
        owner->sources, [&](const Entry& source) { return rules.needs_hipify(source.text); });
    group.in_hipified_tree |=
        language != Language::assembly && (owner->module.empty() ? lists_cuda : owner->hipify);
    group.always_hipified |= owner->hipify;
    if (on_gpu) {
      append_missing(flag_lists,
                     {rules.adapt_flags(texts_of(owner->gpu_flags), variant.target.compute)});
      append(group.archs, owner->archs);
    } else {
      append_missing(flag_lists,
                     {texts_of(language == Language::cxx ? owner->cxx_flags : owner->c_flags)});
    }
  }
  if (flag_lists.size() > 1) {
    set_cpu_flags_aside(*variant.target.machine, flag_lists, group);
  }
  for (const Strings& flags : flag_lists) {
    append(group.flags, flags);
  }
  group.archs = normalized(group.archs);
  group.relocatable = on_gpu && asks_for_device_link(group.flags);
  choose_cutlass(owners, variant, group);
  return group;
}

// Adds what depends on the headers that this source may include.
CompileGroup fitted_to(const std::string& source, CompileGroup group, const Project& project,
                       const Variant& variant) {
  group.uses_python =
      project.spec.is_extension() && may_include_python(project, variant, source, group.flags);
  group.has_raised_standard = needs_newer_standard(project, variant, source, group.flags);
  if (group.has_raised_standard) {
    group.flags = with_newer_standard(group.flags);
  }
  return group;
}

// CMake names an object after its source, but with '_' for some characters. A source may also lie
// in a folder that is named like another's object. Equal results mean that objects may collide.
std::string object_name_of(const std::string& source) {
  std::string name = source.substr(0, std::min(source.find(".o/"), source.find(".o.d/")));
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

// Its words are not among the flags, and may choose an instruction set.
bool forwards_option_file(const std::string& flag) {
  return match(flag, "(.*[=, ])?@.+").has_value();
}

std::set<std::string> files_setting_target(const IncludeGraph& graph) {
  const auto has_pragma = [](const std::string& text) {
    for (std::size_t at = text.find("target"); at != std::string::npos;
         at = text.find("target", at + 1)) {
      const std::string_view before = std::string_view(text).substr(0, at);
      const std::string_view line = before.substr(before.rfind('\n') + 1);
      if (line.contains("GCC") || line.contains("clang attribute")) {
        return true;
      }
    }
    return false;
  };
  return graph.files_seeing(has_pragma);
}

Owners components_of(const Variant& variant, const Component& binding) {
  Owners components{&binding};
  for (const Component& kernel : variant.kernels) {
    if (kernel.name != binding.name && kernel.module == variant.module) {
      components.push_back(&kernel);
    }
  }
  return components;
}

}  // namespace

const std::string& checked_path(const Entry& entry) {
  if (!cmake_can_name(entry.text)) {
    throw Error(fmt::format("CMake cannot build from the path '{}'", entry.text),
                {.where = entry.where,
                 .hint = "rename it, without ';', '|', '\\', '$(', '$<' or an unmatched bracket"});
  }
  return entry.text;
}

bool may_name_one(const Strings& flags, const std::set<std::string>& paths) {
  return std::ranges::any_of(paths, [text = join(flags, " ")](const fs::path& path) {
    return text.contains(path.filename().string());
  });
}

std::vector<CompileGroup> plan_compile_groups(const Project& project, const Variant& variant) {
  Component binding = project.spec.binding;
  binding.archs = archs_of(variant.kernels);
  const Owners components = components_of(variant, binding);
  std::map<std::string, Owners> owners_of;
  for (const Component* component : components) {
    for (const Entry& source : component->sources) {
      owners_of[source.text].push_back(component);
    }
  }

  std::vector<CompileGroup> groups;
  const std::set<std::string> setting_target = files_setting_target(*project.includes);
  // The last two keep apart sources whose objects would collide, and each that may set its target.
  std::map<std::tuple<Owners, Language, bool, bool, std::size_t, std::string>, std::size_t>
      group_index;
  std::map<std::pair<Owners, Language>, CompileGroup> described;
  std::map<std::pair<Owners, std::string>, std::size_t> namesakes;
  for (const Component* component : components) {
    for (const Entry& source : component->sources) {
      const Owners& owners = owners_of.at(source.text);
      const auto language = language_of(source, project, variant);
      if (!language || owners.front() != component) {
        continue;
      }
      const bool sets_target = setting_target.contains(source.text);
      if (!described.contains({owners, *language})) {
        described[{owners, *language}] = describe_group(owners, *language, variant);
      }
      CompileGroup group =
          fitted_to(source.text, described.at({owners, *language}), project, variant);
      const auto [slot, is_new] = group_index.try_emplace(
          {owners, *language, group.uses_python, group.has_raised_standard,
           namesakes[{owners, object_name_of(source.text)}]++, sets_target ? source.text : ""},
          groups.size());
      if (is_new) {
        group.sets_target = sets_target || may_name_one(group.flags, setting_target) ||
                            std::ranges::any_of(group.flags, forwards_option_file);
        group.name = unique_name(owners, *language, groups);
        groups.push_back(std::move(group));
      }
      groups[slot->second].sources.push_back(checked_path(source));
    }
  }
  if (groups.empty()) {
    throw Error(
        fmt::format("{} has no source file to compile",
                    variant.module.empty() ? variant.name : variant.module),
        {.where = binding.where, .hint = "list at least one .cpp, .cu or .hip file in src"});
  }
  std::ranges::stable_partition(groups, [](const CompileGroup& group) {
    return !group.sets_target && machine_flags(group.flags).empty();
  });
  return groups;
}

}  // namespace kbuild
