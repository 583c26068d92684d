#include "audit/lost_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "audit/definitions.hpp"
#include "audit/mangled_names.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

// The instances of a library's kernels that have one bare name, demangled.
struct Instances {
  std::string all;
  std::string without_code;
};
using BuiltKernels = std::map<std::string, Instances, std::less<>>;

BuiltKernels kernels_in(const Blob& blob) {
  // That of s_endpgm.
  constexpr std::uint64_t size_of_return = 4;
  const ElfFile library(blob);
  BuiltKernels kernels;
  for (const DeviceImage& image : rocm_rules().read_images(library)) {
    const ElfFile code{Blob(image.code())};
    std::map<std::string, std::uint64_t> sizes;
    for (const DefinedSymbol& symbol : code.defined_symbols()) {
      sizes[symbol.name] = symbol.size;
    }
    for (const auto& [symbol, size] : sizes) {
      // Each kernel has a descriptor of this name.
      if (sizes.contains(symbol + ".kd")) {
        const Strings parts = qualified_name_of(symbol).parts;
        Instances& instances = kernels[parts.empty() ? symbol : parts.back()];
        const std::string line = demangled(symbol) + "\n";
        instances.all += line;
        instances.without_code += size <= size_of_return ? line : "";
      }
    }
  }
  return kernels;
}

std::vector<BranchToken> remainder_of(const Definition& definition) {
  return std::ranges::to<std::vector>(definition.body | std::views::filter([](const auto& token) {
                                        return token.branch->presence != Presence::absent;
                                      }));
}

bool has_word(const Definition& definition, std::string_view word) {
  return std::ranges::contains(definition.body, word, &BranchToken::text);
}

// The test of CUDA or of ROCm that may have kept a kernel out of the library. A template or a macro
// has no code until something uses it, so it counts only if it is surely absent.
const Conditional* platform_test_around(const Definition& kernel) {
  const Presence most =
      kernel.is_kernel && !kernel.is_template ? Presence::unsure : Presence::absent;
  const Conditional* cause = nullptr;
  for (const Branch* branch = kernel.branch; branch != nullptr; branch = branch->outer) {
    const Conditional* around = branch->conditional;
    if (around != nullptr && (around->tests_cuda || around->tests_rocm)) {
      cause = branch->own <= std::min(most, kernel.branch->presence) ? around : cause;
    } else if (branch->own == Presence::absent) {
      return nullptr;
    }
  }
  return cause;
}

// What ROCm lacks of a function, and why.
struct Loss {
  const Conditional* cause = nullptr;
  Effects effects;
};

// An error needs the library and the text to agree: a kernel may be empty by design, and most tests
// of CUDA only choose a faster way.
class TableCheck {
 public:
  TableCheck(const RocmReading& reading, const BuiltKernels& built, Findings& findings)
      : definitions_(reading.definitions()), built_(built), findings_(findings) {
    for (const Definition& definition : definitions_) {
      named_[definition.name].push_back(&definition);
    }
  }

  void check_functions() {
    std::vector<const Definition*> kernels;
    for (const Definition& definition : definitions_) {
      if (!definition.is_function || definition.branch->presence == Presence::absent) {
        continue;
      }
      const Loss loss = whole_loss_of(definition);
      if (is_built_kernel(definition)) {
        kernels.push_back(&definition);
        const Conditional* cause = loss.effects.any ? loss.cause : cause_of_no_code(definition);
        report(cause, fmt::format("leaves the kernel {} empty", definition.name));
      } else if (loss.effects.launch && !effects_of(remainder_of(definition)).stops) {
        report(loss.cause, fmt::format("leaves {} with nothing to launch", definition.name));
      }
    }
    check_kernels_of_macros();
    // One that stops the kernel is meant for other GPUs, and names alone may lead to it wrongly.
    for (const Definition* callee : reachable_from(kernels)) {
      const Loss loss = whole_loss_of(*callee);
      if (loss.effects.result && !effects_of(remainder_of(*callee)).stops &&
          !std::ranges::contains(callee->head, "constexpr", &BranchToken::text) &&
          !is_idle_overload(*callee)) {
        report(loss.cause, fmt::format("leaves {}, which a kernel calls, empty", callee->name));
      }
    }
  }

  bool defines_kernel(std::string_view name) const {
    return std::ranges::any_of(definitions_named(name), [](const Definition* definition) {
      return definition->branch->presence != Presence::absent;
    });
  }

  // For a table that has given the library no kernel.
  void blame_missing_kernels(const std::string& table) {
    for (const Definition& definition : definitions_) {
      if (definition.is_kernel || has_word(definition, "__global__")) {
        report(platform_test_around(definition),
               fmt::format("leaves out {}, and [{}] has no GPU code", definition.name, table));
      }
    }
  }

 private:
  const std::vector<const Definition*>& definitions_named(std::string_view name) const {
    static const std::vector<const Definition*> none;
    const auto found = named_.find(name);
    return found == named_.end() ? none : found->second;
  }

  // A macro may spell __global__.
  bool is_built_kernel(const Definition& definition) const {
    return built_.contains(definition.name) &&
           (definition.is_kernel ||
            std::ranges::none_of(definitions_named(definition.name), &Definition::is_kernel));
  }

  void check_kernels_of_macros() {
    for (const auto& [name, instances] : built_) {
      for (const Definition& macro : definitions_) {
        if (!instances.without_code.empty() && !macro.is_function && !defines_kernel(name) &&
            macro.branch->presence != Presence::absent && has_word(macro, "__global__")) {
          report(cause_among(macro, {&macro}), fmt::format("leaves the kernel {} empty", name));
        }
      }
    }
  }

  // Whether a call means a namesake, since nothing else has one of the types that this one takes.
  bool is_idle_overload(const Definition& function) const {
    const auto is_used = [&](std::string_view type) {
      const auto spells = [&](const Definition& other) {
        return other.name != function.name && other.branch->presence != Presence::absent &&
               (std::ranges::contains(other.head, type, &BranchToken::text) ||
                std::ranges::contains(remainder_of(other), type, &BranchToken::text));
      };
      return std::ranges::any_of(definitions_, spells) ||
             std::ranges::any_of(built_,
                                 [&](const auto& one) { return one.second.all.contains(type); });
    };
    const auto is_namesake = [&](const Definition* other) {
      return other != &function && other->branch->presence != Presence::absent;
    };
    return !function.is_template &&
           std::ranges::any_of(definitions_named(function.name), is_namesake) &&
           !std::ranges::all_of(parameter_types_of(function), is_used);
  }

  // Nothing unless what remains does nothing. The loss is in its body, or is its twin in another
  // branch.
  Loss whole_loss_of(const Definition& definition) const {
    if (!definition.is_function || definition.branch->presence != Presence::present) {
      return {};
    }
    Loss loss;
    std::vector<BranchToken> lost;
    for (const Definition* twin : definitions_named(definition.name)) {
      const Conditional* around = twin->branch->lost_to();
      if (twin != &definition && (around == nullptr || around != definition.branch->cuda_only())) {
        continue;
      }
      for (const BranchToken& token : twin->body) {
        if (const Conditional* cause = token.branch->lost_to()) {
          loss.cause = loss.cause == nullptr ? cause : loss.cause;
          lost.push_back(token);
        }
      }
    }
    if (lost.empty() || effects_of(remainder_of(definition)).any) {
      return {};
    }
    loss.effects = effects_of(lost);
    return loss;
  }

  // For what the text alone does not settle, such as an early return or a constant that is zero.
  const Conditional* cause_of_no_code(const Definition& kernel) const {
    const auto tests_rocm = [&](const BranchToken& token) {
      return token.branch != kernel.branch && token.branch->conditional != nullptr &&
             token.branch->conditional->tests_rocm;
    };
    const std::string& empty = built_.find(kernel.name)->second.without_code;
    if (empty.empty() || std::ranges::any_of(kernel.body, tests_rocm)) {
      return nullptr;
    }
    // Its template arguments name a functor, or the function that a lambda stands in.
    std::vector<const Definition*> starts{&kernel};
    for (const Token& token : cxx_tokens(empty)) {
      std::ranges::copy_if(definitions_named(token.text), std::back_inserter(starts),
                           [&](const Definition* one) {
                             return one->name != kernel.name && !contains(starts, one) &&
                                    one->branch->presence != Presence::absent;
                           });
    }
    return cause_among(kernel, starts);
  }

  const Conditional* cause_among(const Definition& kernel,
                                 const std::vector<const Definition*>& starts) const {
    for (const Definition* used : reachable_from(starts)) {
      if (!contains(starts, used) && effects_of(remainder_of(*used)).any) {
        continue;
      }
      for (const BranchToken& token : used->body) {
        if (const Conditional* cause = token.branch->cuda_only(used->branch)) {
          return cause;
        }
      }
      if (const Conditional* cause = used == &kernel ? nullptr : used->branch->cuda_only()) {
        return cause;
      }
    }
    return nullptr;
  }

  bool is_false(std::string_view name) const {
    const auto is_present = [](const Definition* one) {
      return one->branch->presence != Presence::absent;
    };
    auto present = definitions_named(name) | std::views::filter(is_present);
    return !present.empty() && std::ranges::all_of(present, [](const Definition* one) {
      return one->body.size() == 1 && is_one_of(one->body.front().text, {"false", "0"});
    });
  }

  // By name, nearest first.
  std::vector<const Definition*> reachable_from(std::vector<const Definition*> found) const {
    std::set<std::string_view> names;
    for (const Definition* start : found) {
      names.insert(start->name);
    }
    for (std::size_t i = 0; i < found.size(); ++i) {
      for (const BranchToken& token : without_dead_branches(
               remainder_of(*found[i]), [this](std::string_view name) { return is_false(name); })) {
        if (names.insert(token.text).second) {
          std::ranges::copy_if(
              definitions_named(token.text), std::back_inserter(found),
              [](const Definition* used) { return used->branch->presence != Presence::absent; });
        }
      }
    }
    return found;
  }

  void report(const Conditional* cause, const std::string& what) {
    if (cause != nullptr && std::ranges::none_of(findings_, [&](const Finding& finding) {
          return finding.file == cause->place.file && finding.line == cause->place.line;
        })) {
      findings_.push_back({.check = "lost-code",
                           .message = fmt::format("under ROCm, `{}` {}", cause->test, what),
                           .file = cause->place.file,
                           .line = cause->place.line});
    }
  }

  const std::vector<Definition>& definitions_;
  const BuiltKernels& built_;
  Findings& findings_;
  std::map<std::string_view, std::vector<const Definition*>> named_;
};

}  // namespace

Findings check_lost_code(const Project& project, const Job& job, const Blob& library) {
  std::map<std::string, std::vector<const CompileGroup*>> tables;
  for (const CompileGroup& group : job.cmake.groups) {
    for (const std::string& table :
         group.language == Language::hip ? group.components : Strings{}) {
      tables[table].push_back(&group);
    }
  }
  if (tables.empty() || job.cmake.includes->files_seeing(may_test_platform).empty()) {
    return {};
  }
  const BuiltKernels built = kernels_in(library);
  Findings findings;
  std::deque<RocmReading> readings;
  std::map<std::string, TableCheck> checks;
  for (const auto& [table, groups] : tables) {
    checks.try_emplace(table, readings.emplace_back(job, groups), built, findings)
        .first->second.check_functions();
  }
  Strings with_code;
  for (const std::string& kernel : keys_of(built)) {
    Strings owners = keys_of(checks);
    std::erase_if(owners,
                  [&](const auto& table) { return !checks.at(table).defines_kernel(kernel); });
    // A kernel that a macro names, or a library's, may be any table's.
    append_missing(with_code, owners.empty() ? keys_of(checks) : owners);
  }
  for (auto& [table, check] : checks) {
    if (!contains(with_code, table)) {
      check.blame_missing_kernels(table);
    }
  }
  for (Finding& finding : findings) {
    finding.folder = project.shown_root;
  }
  return without_ignored(std::move(findings), project.settings.ignored_checks);
}

}  // namespace kbuild
