#include "audit/code_comparison.hpp"

#include <algorithm>
#include <functional>

#include "audit/kernel_likeness.hpp"
#include "backend/backend.hpp"

namespace kbuild {
namespace {

// Pairs the items of two lists in rounds, from the surest sign of being the same thing on.
template <typename Item>
class Pairing {
 public:
  using Key = std::function<std::string(const Item&)>;

  Pairing(const std::vector<Item>& before, const std::vector<Item>& after) {
    std::ranges::transform(before, std::back_inserter(before_), [](const Item& x) { return &x; });
    std::ranges::transform(after, std::back_inserter(after_), [](const Item& x) { return &x; });
  }

  // Those with equal keys, in their order.
  void pair_by(const Key& key) { pair(key, false); }
  // Only where a key leaves no choice.
  void pair_lone_by(const Key& key) { pair(key, true); }

  // What is left over comes last, with a null.
  std::vector<std::pair<const Item*, const Item*>> pairs() const {
    auto all = pairs_;
    for (const Item* item : before_) {
      all.emplace_back(item, nullptr);
    }
    for (const Item* item : after_) {
      all.emplace_back(nullptr, item);
    }
    return all;
  }

 private:
  void pair(const Key& key, bool only_lone) {
    std::map<std::string, std::pair<std::vector<const Item**>, std::vector<const Item**>>> groups;
    for (const Item*& item : before_) {
      groups[key(*item)].first.push_back(&item);
    }
    for (const Item*& item : after_) {
      groups[key(*item)].second.push_back(&item);
    }
    for (const auto& [name, sides] : groups) {
      const auto& [first, second] = sides;
      const bool may_pair = !only_lone || (first.size() == 1 && second.size() == 1);
      for (std::size_t i = 0; may_pair && i < std::min(first.size(), second.size()); ++i) {
        pairs_.emplace_back(std::exchange(*first[i], nullptr), std::exchange(*second[i], nullptr));
      }
    }
    std::erase(before_, nullptr);
    std::erase(after_, nullptr);
  }

  std::vector<const Item*> before_;
  std::vector<const Item*> after_;
  std::vector<std::pair<const Item*, const Item*>> pairs_;
};

std::string name_in_library(const SurveyedKernel& kernel) {
  return kernel.library + '\n' + kernel.name;
}

Change change_of(const SurveyedKernel& before, const SurveyedKernel& after) {
  const auto figures = [](const KernelResources& r) {
    return std::tie(r.registers, r.shared, r.stack);
  };
  if (before.fingerprint.code != after.fingerprint.code || before.name != after.name ||
      figures(before.resources) != figures(after.resources)) {
    return Change::changed;
  }
  return before.fingerprint == after.fingerprint ? Change::unchanged : Change::data;
}

// Private kernels of different files may have one name, and so may copies of a template.
std::vector<KernelComparison> compare_kernels(const ArchSurvey& before, const ArchSurvey& after) {
  Pairing pairing(before.kernels, after.kernels);
  const Pairing<SurveyedKernel>::Key name_alone = &SurveyedKernel::name;
  for (const auto& name : {Pairing<SurveyedKernel>::Key(name_in_library), name_alone}) {
    pairing.pair_by([&](const SurveyedKernel& kernel) {
      return name(kernel) + kernel.fingerprint.code.hex() + kernel.fingerprint.data.hex();
    });
    pairing.pair_by(
        [&](const SurveyedKernel& kernel) { return name(kernel) + kernel.fingerprint.code.hex(); });
    pairing.pair_by(name);
  }
  pairing.pair_lone_by(
      [](const SurveyedKernel& kernel) { return without_parameters(kernel.name); });

  std::set<std::string> remaining;
  std::ranges::transform(after.kernels, std::inserter(remaining, remaining.end()), name_in_library);
  std::vector<KernelComparison> kernels;
  for (const auto& [old, fresh] : pairing.pairs()) {
    if (old == nullptr) {
      kernels.push_back({.change = Change::added, .after = *fresh});
    } else if (fresh == nullptr) {
      kernels.push_back({.change = Change::removed,
                         .before = *old,
                         .has_other_copy = remaining.contains(name_in_library(*old))});
    } else {
      kernels.push_back({.change = change_of(*old, *fresh), .before = *old, .after = *fresh});
    }
  }
  std::ranges::stable_sort(kernels, {}, [](const KernelComparison& kernel) -> const std::string& {
    return kernel.latest().name;
  });
  return kernels;
}

template <typename Part>
bool has_change(const std::vector<Part>& parts) {
  return std::ranges::any_of(parts, [](const Part& p) { return p.change != Change::unchanged; });
}

ArchComparison compare_arch(const GpuArch& arch, const ArchSurvey& before,
                            const ArchSurvey& after) {
  ArchComparison comparison{.arch = arch, .kernels = compare_kernels(before, after)};
  for (const auto& [name, fingerprints] : before.symbols) {
    const auto found = after.symbols.find(name);
    if (found != after.symbols.end() && found->second != fingerprints) {
      comparison.changed_symbols.push_back(name);
    }
  }
  if (has_change(comparison.kernels) || !comparison.changed_symbols.empty()) {
    comparison.change = Change::changed;
  }
  return comparison;
}

std::vector<ArchComparison> compare_archs(CodeSurvey before, CodeSurvey after) {
  std::map<GpuArch, Change> sides;
  for (const auto& [arch, survey] : before) {
    sides.emplace(arch, after.contains(arch) ? Change::unchanged : Change::removed);
  }
  for (const auto& [arch, survey] : after) {
    sides.emplace(arch, Change::added);
  }
  std::vector<ArchComparison> archs;
  for (const auto& [arch, side] : sides) {
    ArchComparison& comparison = archs.emplace_back(compare_arch(arch, before[arch], after[arch]));
    comparison.change = side == Change::unchanged ? comparison.change : side;
  }
  return archs;
}

std::string backend_of(const LibrarySet& set) {
  if (set.backend.empty()) {
    for (const auto& [name, file] : set.libraries) {
      if (const DeviceImages images = read_images(ElfFile(file)); !images.empty()) {
        return backend_name(images.front().arch.backend());
      }
    }
  }
  return set.backend;
}

// Variants of different names are compared if each side has just one for their backend.
auto pair_variants(const std::vector<LibrarySet>& before, const std::vector<LibrarySet>& after) {
  Pairing pairing(before, after);
  pairing.pair_by(&LibrarySet::name);
  if (before.size() == 1 && after.size() == 1) {
    pairing.pair_by([](const LibrarySet& /*set*/) { return ""; });
  }
  pairing.pair_lone_by([&](const LibrarySet& set) {
    const std::string backend = backend_of(set);
    const bool has_rival = std::ranges::count(before, backend, backend_of) > 1 ||
                           std::ranges::count(after, backend, backend_of) > 1;
    return has_rival ? set.name : backend;
  });
  return pairing.pairs();
}

}  // namespace

std::string VariantComparison::name() const {
  return before && after && before != after ? *before + " -> " + *after
                                            : before.value_or(after.value_or(""));
}

CodeComparison compare_code(const std::vector<LibrarySet>& before,
                            const std::vector<LibrarySet>& after, const SurveyFilter& filter,
                            const std::stop_token& stop) {
  CodeComparison variants;
  for (const auto& [old, fresh] : pair_variants(before, after)) {
    if (old == nullptr) {
      variants.push_back({.after = fresh->name, .change = Change::added});
    } else if (fresh == nullptr) {
      variants.push_back({.before = old->name, .change = Change::removed});
    } else {
      auto archs =
          compare_archs(survey_code(*old, filter, stop), survey_code(*fresh, filter, stop));
      const Change change = has_change(archs) ? Change::changed : Change::unchanged;
      variants.push_back(
          {.before = old->name, .after = fresh->name, .change = change, .archs = std::move(archs)});
    }
  }
  return variants;
}

std::size_t count_compared_kernels(const CodeComparison& comparison, bool machine_code_only) {
  std::size_t count = 0;
  for (const VariantComparison& variant : comparison) {
    for (const ArchComparison& arch : variant.archs) {
      for (const KernelComparison& kernel : arch.kernels) {
        const bool counts = !machine_code_only || !arch.arch.has_ptx();
        count += counts && kernel.before && kernel.after ? 1U : 0U;
      }
    }
  }
  return count;
}

}  // namespace kbuild
