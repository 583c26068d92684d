#include "session/diff.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "release/staleness.hpp"
#include "session/disassembly.hpp"
#include "spec/project.hpp"

namespace kbuild {
namespace {

std::vector<LibrarySet> chosen_sets(const fs::path& path, const Strings& globs,
                                    const fs::path& scratch) {
  std::vector<LibrarySet> sets = find_library_sets(path, scratch);
  // A side that is one thing has been chosen already.
  if (globs.empty() || sets.size() == 1) {
    return sets;
  }
  Strings names;
  std::ranges::transform(sets, std::back_inserter(names), &LibrarySet::name);
  std::erase_if(sets, [&](const LibrarySet& set) {
    return std::ranges::none_of(globs,
                                [&](const auto& glob) { return glob_matches(glob, set.name); });
  });
  if (sets.empty()) {
    throw UsageError(fmt::format("--variant matches nothing in {}", path.string()),
                     {.hint = "it has " + join(names, ", ")});
  }
  return sets;
}

std::optional<fs::path> project_at(const fs::path& path) {
  return fs::is_directory(path) && !spec_files_in(path).empty() ? std::optional(path)
                                                                : std::nullopt;
}

// The project whose build/ holds `path`.
std::optional<fs::path> project_built_into(const fs::path& path) {
  for (fs::path above = fs::canonical(path); above.has_relative_path();
       above = above.parent_path()) {
    if (above.filename() == "build" && project_at(above.parent_path())) {
      return above.parent_path();
    }
  }
  return std::nullopt;
}

// `side` gives a variant's name among `sets`.
void require_fresh_side(const fs::path& project, const std::vector<LibrarySet>& sets,
                        const CodeComparison& comparison,
                        std::optional<std::string> VariantComparison::* side) {
  std::vector<fs::path> compared;
  for (const VariantComparison& variant : comparison) {
    if (variant.before && variant.after) {
      compared.push_back(std::ranges::find(sets, variant.*side, &LibrarySet::name)->records);
    }
  }
  for (const Finding& finding : check_staleness(project, compared)) {
    if (finding.severity != Severity::note) {
      throw Error(fmt::format("{} {}", finding.folder.string(), finding.message),
                  {.hint = "build it again, or pass --allow-stale to compare it as it is"});
    }
  }
}

struct Candidate {
  const VariantComparison* variant = nullptr;
  const ArchComparison* arch = nullptr;
  const KernelComparison* kernel = nullptr;
};

// Keeps those that pass `test`, if any does.
void prefer(std::vector<Candidate>& candidates, const std::function<bool(const Candidate&)>& test) {
  if (std::ranges::any_of(candidates, test)) {
    std::erase_if(candidates, std::not_fn(test));
  }
}

Candidate only_kernel(const CodeComparison& comparison, const Strings& asked) {
  std::vector<Candidate> candidates;
  for (const VariantComparison& variant : comparison) {
    for (const ArchComparison& arch : variant.archs) {
      for (const KernelComparison& kernel : arch.kernels) {
        candidates.push_back({.variant = &variant, .arch = &arch, .kernel = &kernel});
      }
    }
  }
  prefer(candidates, [&](const Candidate& candidate) {
    const std::string& name = candidate.kernel->latest().name;
    return contains(asked, name) || contains(asked, name.substr(0, name.find('(')));
  });
  prefer(candidates, [](const Candidate& c) { return !c.arch->arch.has_ptx(); });
  prefer(candidates, [](const Candidate& c) { return c.kernel->change != Change::unchanged; });
  prefer(candidates, [](const Candidate& c) { return c.kernel->before && c.kernel->after; });
  const auto describe = [](const Candidate& c) {
    return fmt::format("{}  {}  {}", c.variant->name(), c.arch->name(), c.kernel->latest().name);
  };
  constexpr std::size_t most_listed = 10;
  Strings choices;
  for (std::size_t i = 0; i < candidates.size() && choices.size() < most_listed; ++i) {
    append_missing(choices, {describe(candidates[i])});
  }
  if (choices.size() != 1) {
    throw UsageError(
        fmt::format("--disassemble shows one kernel, but {} are selected", candidates.size()),
        {.detail = join(choices, "\n"), .hint = "choose with --kernel, --gpu-arch and --variant"});
  }
  return candidates.front();
}

Disassembly disassemble(const Host& host, const CodeComparison& comparison,
                        const DiffRequest& request) {
  const Candidate chosen = only_kernel(comparison, request.filter.kernels);
  const auto listing = [&](const std::optional<SurveyedKernel>& kernel) {
    return kernel ? list_instructions(host, *kernel, request.offline) : Strings{};
  };
  return {.variant = chosen.variant->name(),
          .arch = chosen.arch->name(),
          .kernel = chosen.kernel->latest().name,
          .lines = align_lines(listing(chosen.kernel->before), listing(chosen.kernel->after))};
}

// What --fail-on did not look at must not pass unnoticed.
void warn_of_gaps(const DiffOutcome& outcome, const DiffRequest& request, Reporter& reporter) {
  if (count_compared_kernels(outcome.variants, false) == 0) {
    reporter.warning(
        "no kernel is on both sides, after --kernel and --gpu-arch. Variants are paired by name, "
        "or "
        "where each side has one for a backend; --variant narrows them");
  }
  const auto warn = [&](Change change, const std::string& name) {
    if (change == Change::added && !request.thresholds.empty()) {
      reporter.warning(fmt::format("{} is new, so its figures were not compared", name));
    }
  };
  for (const VariantComparison& variant : outcome.variants) {
    warn(variant.change, variant.name());
    for (const ArchComparison& arch : variant.archs) {
      warn(arch.change, fmt::format("{} of {}", arch.name(), variant.name()));
    }
  }
}

}  // namespace

DiffOutcome diff_builds(const Host& host, const DiffRequest& request) {
  const Phase phase(host.reporter, "reading the GPU code");
  const TempDir scratch = host.store.scratch();
  const auto before = chosen_sets(request.before, request.variants, scratch.path() / "before");
  const auto after = chosen_sets(request.after, request.variants, scratch.path() / "after");
  DiffOutcome outcome{.variants = compare_code(before, after, request.filter, host.stop)};
  if (!request.allow_stale) {
    // A project stands for its sources, and so does its build/ as AFTER. As BEFORE, that folder is
    // meant to be older.
    if (const auto project = project_at(request.before)) {
      require_fresh_side(*project, before, outcome.variants, &VariantComparison::before);
    }
    if (const auto project =
            project_at(request.after).or_else([&] { return project_built_into(request.after); })) {
      require_fresh_side(*project, after, outcome.variants, &VariantComparison::after);
    }
  }
  outcome.regressions = find_regressions(outcome.variants, request.thresholds);
  warn_of_gaps(outcome, request, host.reporter);
  if (request.disassemble) {
    outcome.disassembly = disassemble(host, outcome.variants, request);
  }
  return outcome;
}

}  // namespace kbuild
