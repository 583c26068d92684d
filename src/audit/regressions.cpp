#include "audit/regressions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "audit/kernel_likeness.hpp"
#include "support/error.hpp"

namespace kbuild {
namespace {

using Verdict = std::optional<std::string>;

std::optional<std::uint64_t> figure_in(const SurveyedKernel& kernel, Concern figure) {
  if (!kernel.size) {
    return std::nullopt;
  }
  switch (figure) {
    case Concern::registers:
      return kernel.resources.registers;
    case Concern::spills:
      return kernel.resources.spills;
    case Concern::stack:
      return kernel.resources.stack;
    case Concern::shared:
      return kernel.resources.shared;
    case Concern::size:
      return kernel.size;
    default:
      return std::nullopt;
  }
}

Verdict judge_growth(std::string_view what, std::uint64_t before, std::uint64_t after,
                     const Threshold& threshold) {
  const std::uint64_t allowed =
      threshold.is_percentage ? before * threshold.allowed_growth / 100 : threshold.allowed_growth;
  return after > before + allowed
             ? Verdict(fmt::format("{} grew from {} to {}", what, before, after))
             : std::nullopt;
}

Verdict judge_spills(const KernelResources& before, const KernelResources& after,
                     const Threshold& threshold) {
  Verdict verdict;
  if (before.spills && after.spills) {
    verdict = judge_growth("spills", *before.spills, *after.spills, threshold);
  } else if (after.spills != 0) {
    verdict = judge_growth("spills are not all recorded, and the stack", before.stack, after.stack,
                           threshold);
  }
  // The total can hide that cheap spills have become dear ones. An allowance is for the total.
  for (const auto& [part, count] : after.spill_parts) {
    const auto old = before.spill_parts.find(part);
    if (!verdict && threshold.allowed_growth == 0 && old != before.spill_parts.end()) {
      verdict = judge_growth(fmt::format("spills ({})", replace_all(part, "_", " ")), old->second,
                             count, threshold);
    }
  }
  return verdict;
}

// Of a variant, an architecture or a kernel as a whole.
Verdict judge_presence(Change change, Concern concern) {
  const bool is_crossed = (change == Change::removed && concern >= Concern::code) ||
                          (change == Change::added && concern == Concern::code);
  return is_crossed ? Verdict("it was " + change_name(change)) : std::nullopt;
}

Verdict judge_figure(const SurveyedKernel& before, const SurveyedKernel& after,
                     const Threshold& threshold) {
  const Concern concern = threshold.concern;
  const auto old = figure_in(before, concern);
  const auto fresh = figure_in(after, concern);
  Verdict verdict;
  if (concern == Concern::spills) {
    verdict = judge_spills(before.resources, after.resources, threshold);
  } else if (old && fresh) {
    verdict = judge_growth(concern_name(concern), *old, *fresh, threshold);
  }
  if (!verdict && (concern == Concern::spills || concern == Concern::stack)) {
    verdict = judge_growth(
        "no figure covers the functions that it calls through pointers, and their size",
        before.callees.size_behind_pointers, after.callees.size_behind_pointers, threshold);
  }
  return verdict;
}

using Predecessors = std::map<const KernelComparison*, const SurveyedKernel*>;

// For each added kernel, the removed one that is most like it. Among equally like ones, the largest
// figures go together, so that instances which all kept theirs show no growth.
Predecessors find_predecessors(const ArchComparison& arch, Concern figure) {
  std::vector<const KernelComparison*> added;
  struct Removed {
    const SurveyedKernel* kernel = nullptr;
    KernelName name;
    bool is_taken = false;
  };
  std::vector<Removed> removed;
  for (const KernelComparison& kernel : arch.kernels) {
    if (!kernel.before) {
      added.push_back(&kernel);
    } else if (!kernel.after && !kernel.has_other_copy) {
      removed.push_back({.kernel = &*kernel.before, .name = KernelName(kernel.before->name)});
    }
  }
  std::ranges::stable_sort(added, std::greater(), [&](const KernelComparison* kernel) {
    return figure_in(kernel->latest(), figure);
  });
  Predecessors found;
  for (const KernelComparison* kernel : added) {
    const KernelName name(kernel->latest().name);
    const auto best = std::ranges::max_element(removed, {}, [&](const Removed& old) {
      return std::tuple(name.likeness(old.name), !old.is_taken, figure_in(*old.kernel, figure));
    });
    if (best != removed.end() && name.likeness(best->name)) {
      found.emplace(kernel, best->kernel);
      best->is_taken = true;
    }
  }
  return found;
}

Verdict judge_kernel(const KernelComparison& kernel, const Predecessors& predecessors,
                     const Threshold& threshold) {
  const Concern concern = threshold.concern;
  if (kernel.before && kernel.after) {
    if (concern == Concern::code && kernel.change != Change::unchanged) {
      return kernel.change == Change::data ? "its data changed" : "its code changed";
    }
    return judge_figure(*kernel.before, *kernel.after, threshold);
  }
  if (const auto old = predecessors.find(&kernel); old != predecessors.end()) {
    return judge_figure(*old->second, kernel.latest(), threshold)
        .transform([&](const std::string& growth) {
          return fmt::format("{}, against {}", growth, old->second->name);
        });
  }
  if (concern == Concern::spills && kernel.after) {
    return judge_spills({.spills = 0}, kernel.after->resources, threshold);
  }
  return concern == Concern::lost && kernel.has_other_copy ? std::nullopt
                                                           : judge_presence(kernel.change, concern);
}

// Says whether it held a figure against that of a predecessor.
bool judge_variant(const VariantComparison& variant, const Threshold& threshold,
                   std::vector<Regression>& found) {
  Regression place{.concern = threshold.concern, .variant = variant.name()};
  const auto add = [&](const Verdict& verdict, const std::optional<std::string>& kernel) {
    if (verdict) {
      found.push_back(place);
      found.back().message = *verdict;
      found.back().kernel = kernel;
    }
  };
  bool has_predecessor = false;
  add(judge_presence(variant.change, threshold.concern), std::nullopt);
  for (const ArchComparison& arch : variant.archs) {
    place.arch = arch.name();
    add(judge_presence(arch.change, threshold.concern), std::nullopt);
    if (arch.change != Change::changed) {
      continue;
    }
    const Predecessors predecessors = contains(kernel_figures, threshold.concern)
                                          ? find_predecessors(arch, threshold.concern)
                                          : Predecessors{};
    has_predecessor |= !predecessors.empty() && !arch.arch.has_ptx();
    for (const KernelComparison& kernel : arch.kernels) {
      add(judge_kernel(kernel, predecessors, threshold), kernel.latest().name);
    }
    if (threshold.concern == Concern::code && !arch.changed_symbols.empty()) {
      add(fmt::format("{} changed", count_of(arch.changed_symbols.size(), "other symbol")),
          std::nullopt);
    }
  }
  return has_predecessor;
}

}  // namespace

std::optional<std::uint64_t> figure_of(const std::optional<SurveyedKernel>& kernel,
                                       Concern figure) {
  return kernel ? figure_in(*kernel, figure) : std::nullopt;
}

std::vector<Threshold> parse_thresholds(const Strings& lists) {
  std::vector<Threshold> thresholds;
  for (const std::string& text : split(to_lower(join(lists, ",")), ", ")) {
    const std::string name = text.substr(0, text.find('='));
    const auto concern = concern_name.parse(name);
    if (!concern) {
      throw UsageError(fmt::format("--fail-on cannot be '{}'", name),
                       {.hint = suggest(name, concern_name.all())});
    }
    const auto allowance = match(text, "[a-z]+=([0-9]{1,9})(%?)");
    if (text != name && (!allowance || !contains(kernel_figures, *concern))) {
      throw UsageError(fmt::format("--fail-on cannot be '{}'", text),
                       {.hint = "only a figure may grow a little, as in registers=8 or size=5%"});
    }
    thresholds.push_back({.concern = *concern,
                          .allowed_growth = allowance ? std::stoul(allowance->front()) : 0,
                          .is_percentage = text.ends_with('%')});
  }
  if (thresholds.empty() && !lists.empty()) {
    throw UsageError("--fail-on names nothing", {.hint = suggest("", concern_name.all())});
  }
  return thresholds;
}

std::vector<Regression> find_regressions(const CodeComparison& comparison,
                                         const std::vector<Threshold>& thresholds) {
  std::vector<Regression> found;
  for (const Threshold& threshold : thresholds) {
    const bool is_figure = contains(kernel_figures, threshold.concern);
    bool has_compared = count_compared_kernels(comparison, is_figure) > 0;
    std::vector<Regression> own;
    for (const VariantComparison& variant : comparison) {
      has_compared |= judge_variant(variant, threshold, own);
    }
    if (!has_compared) {
      found.push_back(
          {.concern = threshold.concern,
           .message = fmt::format("nothing was compared: no kernel has {} on both sides",
                                  is_figure ? "machine code" : "code")});
    }
    append(found, own);
  }
  return found;
}

}  // namespace kbuild
