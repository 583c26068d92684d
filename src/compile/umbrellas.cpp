#include "compile/umbrellas.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "lean/token_cursor.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

using Names = std::set<std::string>;

bool is_umbrella(std::string_view header) {
  return is_one_of(header, {"torch/extension.h", "torch/torch.h", "torch/all.h", "ATen/ATen.h"});
}

// Torch's headers, as far as their directives tell without their conditions.
class TorchHeaders {
 public:
  explicit TorchHeaders(fs::path root) : root_(std::move(root)) {}

  bool has(const std::string& name) { return read(name).size > 0; }

  // Roughly in proportion to the time that they take. The operators' own headers parse quickly.
  double weight_of(const Names& includes) {
    constexpr double operator_share = 1.0 / 6;
    double weight = 0;
    for (const std::string& name : closure(includes)) {
      weight += static_cast<double>(read(name).size) *
                (name.starts_with("ATen/ops/") ? operator_share : 1);
    }
    return weight;
  }

  std::size_t count_of(const Names& includes) { return closure(includes).size(); }

  // The macros, classes and aliases among `wanted` that those do not define.
  Names lacking(const Names& includes, Names wanted) {
    for (const std::string& name : closure(includes)) {
      const std::string text = wanted.empty() ? "" : read_file(read(name).path);
      if (std::ranges::none_of(wanted,
                               [&](const std::string& word) { return text.contains(word); })) {
        continue;
      }
      const std::vector<Token> tokens = cxx_tokens(text);
      for (std::size_t i = 1; i + 1 < tokens.size(); ++i) {
        const std::string_view before = tokens[i - 1].text;
        if (before == "define" ||
            ((is_one_of(before, {"class", "struct", "using"}) || before.ends_with("_API")) &&
             is_one_of(tokens[i + 1].text, {"{", ":", "=", "final"}))) {
          wanted.erase(std::string(tokens[i].text));
        }
      }
    }
    return wanted;
  }

 private:
  struct Header {
    fs::path path;
    std::uint64_t size = 0;
    Strings included;
  };

  const Header& read(const std::string& name) {
    const auto [entry, is_new] = headers_.try_emplace(name);
    for (const fs::path& path : {root_ / name, root_ / "torch/csrc/api/include" / name}) {
      if (is_new && fs::is_regular_file(path)) {
        const std::string text = read_file(path);
        entry->second = {.path = path, .size = text.size(), .included = IncludeScan(text).included};
      }
    }
    return entry->second;
  }

  Names closure(const Names& includes) {
    Names found;
    for (Strings open(includes.begin(), includes.end()); !open.empty();) {
      const std::string name = open.back();
      open.pop_back();
      if (has(name) && found.insert(name).second) {
        append(open, read(name).included);
      }
    }
    return found;
  }

  fs::path root_;
  std::map<std::string, Header> headers_;
};

// What a source and its own headers take from Torch.
struct Uses {
  Names includes;
  Names names;
  Names operators;  // The headers of those that it calls.
  bool spells_torch = false;
  bool is_unclear = false;  // It opens a namespace of Torch's, or uses one of the front end's.

  void add(const std::string& text, TorchHeaders& torch) {
    includes.merge(IncludeScan(text).included | std::ranges::to<Names>());
    const std::vector<Token> tokens = cxx_tokens(text);
    const auto at = [&](std::size_t i) { return i < tokens.size() ? tokens[i].text : ""; };
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const std::string_view word = at(i);
      is_unclear |= is_one_of(word, {"py", "pybind11", "PYBIND11_MODULE"});
      if (word.starts_with("TORCH_") || word.starts_with("AT_") || word.starts_with("C10_")) {
        add_macro(word);
      } else if (word == "device_of") {
        operators.insert("ATen/DeviceGuard.h");
      } else if (is_one_of(word, {"torch", "at", "c10"}) && at(i - 1) == "namespace") {
        is_unclear = true;
      } else if (is_one_of(word, {"torch", "at", "c10"}) && at(i + 1) == "::") {
        spells_torch |= word == "torch";
        add_name(word, std::string(at(i + 2)), torch);
      }
    }
  }

  void add_macro(std::string_view word) {
    if (word.starts_with("AT_DISPATCH")) {
      operators.insert("ATen/Dispatch.h");
    } else if (word.starts_with("TORCH_LIBRARY")) {
      operators.insert("torch/library.h");
    } else if (word != "TORCH_EXTENSION_NAME") {
      names.emplace(word);
    }
  }

  void add_name(std::string_view scope, const std::string& name, TorchHeaders& torch) {
    // No umbrella brings the GPU's headers, and macros define the constants.
    const bool is_own_include = scope != "torch" && is_one_of(name, {"cuda", "hip"});
    if (const std::string header = "ATen/ops/" + name + ".h"; torch.has(header)) {
      operators.insert(header);
    } else if (!is_own_include && !match(name, "k[A-Z].*|nullopt|optional|Half|BFloat16")) {
      names.insert(name);
    }
  }
};

std::string listed(const Names& headers) { return fmt::format("<{}>", fmt::join(headers, ">, <")); }

}  // namespace

bool may_have_read_umbrella(const Cost& cost) {
  constexpr std::uint64_t umbrella_peak = 400'000'000;
  return std::ranges::any_of(cost.peaks,
                             [](const auto& peak) { return peak.second > umbrella_peak; });
}

std::optional<std::string> umbrella_advice(const Store& store, const Job& job,
                                           const std::string& source) {
  const FileSet files = job.cmake.includes->files_seen_from({source}, {});
  const std::vector<Mount> mounts = job.toolchain.container(store).mounts;
  const auto mount =
      std::ranges::find(mounts, fmt::format("{}/torch", toolchain_root), &Mount::inside);
  if (mount == mounts.end() ||
      std::ranges::none_of(job.cmake.includes->possible_includes({source}, {}), is_umbrella)) {
    return std::nullopt;
  }
  TorchHeaders torch(mount->host / "include");
  Uses uses;
  for (const auto& [path, file] : files) {
    if (!path.ends_with("/registration.h")) {
      uses.add(file.read(), torch);
    }
  }
  Names umbrellas;
  Names others;
  for (const std::string& header : uses.includes) {
    (is_umbrella(header) ? umbrellas : others).insert(header);
  }
  constexpr double least_percent = 10;
  const auto percent_saved = [&, now = torch.weight_of(uses.includes)](const Names& includes) {
    return 100 * (1 - (torch.weight_of(includes) / now));
  };
  if (umbrellas.empty() || percent_saved(others) < least_percent) {
    return std::nullopt;
  }

  std::string advice =
      fmt::format("reads {} of Torch's headers, about {:.0f}% by weight, only for {}",
                  torch.count_of(uses.includes) - torch.count_of(others), percent_saved(others),
                  listed(umbrellas));
  const auto suggest_if_enough = [&](Names narrow, std::string_view condition) {
    Names all = others;
    all.insert(narrow.begin(), narrow.end());
    std::erase_if(narrow, [&](const std::string& header) { return others.contains(header); });
    if (!uses.is_unclear && percent_saved(all) >= least_percent &&
        torch.lacking(all, uses.names).empty()) {
      advice += fmt::format("\n  {} would do{}: about {:.0f}% lighter",
                            narrow.empty() ? "its other includes" : listed(narrow), condition,
                            percent_saved(all));
    }
  };
  Names drop_in{"torch/types.h"};
  if (uses.operators.contains("torch/library.h")) {
    drop_in.insert("torch/library.h");
  }
  suggest_if_enough(drop_in, "");
  uses.operators.insert("ATen/core/Tensor.h");
  suggest_if_enough(
      uses.operators,
      uses.spells_torch
          ? ", with at:: for torch:: and unless it uses operators such as + on tensors"
          : ", unless it uses operators such as + on tensors");
  return advice;
}

}  // namespace kbuild
