#include "audit/lost_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "audit/definitions.hpp"
#include "audit/mangled_names.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

// By bare name, the instances that have no code, demangled.
using BuiltKernels = std::map<std::string, std::string, std::less<>>;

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
        kernels[parts.empty() ? symbol : parts.back()] +=
            size <= size_of_return ? demangled(symbol) + "\n" : "";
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

bool head_has(const Definition& function, std::initializer_list<std::string_view> words) {
  return std::ranges::contains_subrange(function.head, words, {}, &BranchToken::text);
}

// Such as `constexpr int arch()`, whose zero under ROCm chooses another way.
bool is_constant(const Definition& function) {
  const bool has_no_input =
      head_has(function, {function.name, "(", ")"}) && !head_has(function, {")", "const"});
  return head_has(function, {"constexpr"}) &&
         (head_has(function, {"bool", function.name}) || has_no_input);
}

// Whether `user` takes a constant or a template argument from the function `name`.
bool takes_constant_from(const Definition& user, std::string_view name) {
  bool in_constant = !user.is_function;
  std::string_view before;
  for (const BranchToken& token : remainder_of(user)) {
    if (token.text == name && (in_constant || before == "<")) {
      return true;
    }
    if (token.text == ";" || token.text == "{") {
      in_constant = false;
    } else if (token.text == "const" || (token.text == "constexpr" && before != "if")) {
      in_constant = true;
    }
    before = token.text;
  }
  return false;
}

Finding finding_at(const Conditional& cause, const std::string& what) {
  return {.check = "lost-code",
          .message = fmt::format("under ROCm, `{}` {}", cause.test, what),
          .file = cause.place.file,
          .line = cause.place.line};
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
      : reading_(reading), definitions_(reading.definitions()), built_(built), findings_(findings) {
    for (const Definition& definition : definitions_) {
      named_[definition.name].push_back(&definition);
    }
  }

  // An emptied function is a fault only if a kernel calls it.
  void check_functions(std::map<SourceOffset, Finding>& emptied) {
    for (const Definition& definition : definitions_) {
      if (!definition.is_function || definition.branch->presence == Presence::absent) {
        continue;
      }
      const Loss loss = whole_loss_of(definition);
      if (is_built_kernel(definition)) {
        const Conditional* cause = loss.effects.any ? loss.cause : cause_of_no_code(definition);
        report(cause, fmt::format("leaves the kernel {} empty", definition.name));
        continue;
      }
      // One that stops the program is meant for other GPUs, and fails aloud.
      if (loss.cause == nullptr || effects_of(remainder_of(definition)).stops) {
        continue;
      }
      if (loss.effects.launch) {
        report(loss.cause, fmt::format("leaves {} with nothing to launch", definition.name));
      } else if (loss.effects.result && !definition.is_kernel && !is_constant(definition)) {
        const std::string_view name =
            definition.name == "operator" ? "an operator" : definition.name;
        const std::string what = fmt::format("leaves {}, which a kernel calls, empty", name);
        if (gives_a_kernel_a_constant(definition)) {
          report(loss.cause, what);
        } else {
          emptied.emplace(reading_.offset_after(definition.body.front()),
                          finding_at(*loss.cause, what));
        }
      }
    }
    check_kernels_of_macros();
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

  // A call at compile time leaves no mark for the probe.
  bool gives_a_kernel_a_constant(const Definition& function) const {
    if (!head_has(function, {"constexpr"})) {
      return false;
    }
    std::vector<const Definition*> kernels;
    for (const Definition& definition : definitions_) {
      if (is_built_kernel(definition)) {
        kernels.push_back(&definition);
      }
    }
    return std::ranges::any_of(reachable_from(kernels), [&](const Definition* user) {
      return takes_constant_from(*user, function.name);
    });
  }

  // A function that returns nothing gives its result by a store, perhaps through others.
  bool calls_a_store(BranchTokens tokens, std::set<std::string_view>& seen) const {
    return std::ranges::any_of(tokens, [&](const BranchToken& token) {
      return seen.insert(token.text).second &&
             std::ranges::any_of(definitions_named(token.text), [&](const Definition* callee) {
               return head_has(*callee, {"void", callee->name}) &&
                      (effects_of(callee->body).result || calls_a_store(callee->body, seen));
             });
    });
  }

  void check_kernels_of_macros() {
    for (const auto& [name, without_code] : built_) {
      for (const Definition& macro : definitions_) {
        if (!without_code.empty() && !macro.is_function && !defines_kernel(name) &&
            macro.branch->presence != Presence::absent && has_word(macro, "__global__")) {
          report(cause_among(macro, {&macro}), fmt::format("leaves the kernel {} empty", name));
        }
      }
    }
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
    std::set<std::string_view> seen;
    loss.effects.result = loss.effects.result || calls_a_store(lost, seen);
    return loss;
  }

  // For what the text alone does not settle, such as an early return or a constant that is zero.
  const Conditional* cause_of_no_code(const Definition& kernel) const {
    const auto tests_rocm = [&](const BranchToken& token) {
      return token.branch != kernel.branch && token.branch->conditional != nullptr &&
             token.branch->conditional->tests_rocm;
    };
    const std::string& empty = built_.find(kernel.name)->second;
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

  // By name, nearest first.
  std::vector<const Definition*> reachable_from(std::vector<const Definition*> found) const {
    std::set<std::string_view> names;
    for (const Definition* start : found) {
      names.insert(start->name);
    }
    for (std::size_t i = 0; i < found.size(); ++i) {
      for (const BranchToken& token : remainder_of(*found[i])) {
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
    if (cause != nullptr) {
      findings_.push_back(finding_at(*cause, what));
    }
  }

  const RocmReading& reading_;
  const std::vector<Definition>& definitions_;
  const BuiltKernels& built_;
  Findings& findings_;
  std::map<std::string_view, std::vector<const Definition*>> named_;
};

}  // namespace

Findings check_lost_code(const Project& project, const Job& job, const Blob& library,
                         const BuildLibrary& build) {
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
  std::map<SourceOffset, Finding> emptied;
  for (const auto& [table, groups] : tables) {
    checks.try_emplace(table, readings.emplace_back(job, groups), built, findings)
        .first->second.check_functions(emptied);
  }
  std::erase_if(emptied, [&](const auto& one) {
    return without_ignored({one.second}, project.settings.ignored_checks).empty();
  });
  for (const SourceOffset& called : called_on_the_gpu(
           job.cmake.sources, std::ranges::to<std::set>(emptied | std::views::keys), build)) {
    findings.push_back(emptied.at(called));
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
  std::set<std::string> places;
  std::erase_if(findings, [&](const Finding& one) { return !places.insert(one.place()).second; });
  for (Finding& finding : findings) {
    finding.folder = project.shown_root;
  }
  return without_ignored(std::move(findings), project.settings.ignored_checks);
}

}  // namespace kbuild
