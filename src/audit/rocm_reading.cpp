#include "audit/rocm_reading.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "audit/definitions.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

constexpr MacroFacts undefined{.is_defined = false, .value = 0};
constexpr MacroFacts defined_as_one{.is_defined = true, .value = 1};
// As in the compiler.
constexpr std::size_t deepest_include = 200;

// Only nvcc, CUDA's headers or kbuild's options for CUDA define these.
bool is_cuda_macro(std::string_view name) {
  return name.starts_with("__CUDA_ARCH") || name.starts_with("__CUDACC") ||
         name.starts_with("__NVCC") || name == "CUDA_VERSION" || name == "CUDART_VERSION" ||
         name == "CUDA_KERNEL" || name == "USE_CUDA";
}

// Also a project's own, such as WITH_CUDA.
bool speaks_of_cuda(std::string_view name) { return name.contains("CUDA") || is_cuda_macro(name); }

bool is_rocm_macro(std::string_view name) {
  return match(name, "(.*_)?(HIP|HIPCC|ROCM|AMD[A-Z]*|GFX[0-9A-Z]*|gfx[0-9a-z]*|[CR]DNA.*)(_.*)?")
      .has_value();
}

void add_tokens(std::string_view text, const Branch* branch, std::vector<BranchToken>& tokens) {
  for (const Token& token : cxx_tokens(text)) {
    tokens.push_back({.text = token.text, .branch = branch});
  }
}

std::string as_expression(const std::string& keyword, const std::string& operand) {
  if (keyword.ends_with("def")) {
    return (keyword.ends_with("ndef") ? "!defined " : "defined ") + operand;
  }
  return keyword == "else" ? "1" : operand;
}

}  // namespace

std::string with_line_feeds(std::string_view text) {
  return replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
}

bool may_test_platform(const std::string& text) {
  return std::ranges::any_of(
      directives_in(with_regular_line_ends(text)), [](const auto& directive) {
        return directive.keyword != "include" &&
               std::ranges::any_of(cxx_tokens(directive.operand), [](const Token& token) {
                 return speaks_of_cuda(token.text) || is_rocm_macro(token.text);
               });
      });
}

const Conditional* Branch::cuda_only(const Branch* limit) const {
  for (const Branch* branch = this; branch != nullptr && branch != limit; branch = branch->outer) {
    if (branch->conditional != nullptr && branch->conditional->is_cuda_only()) {
      return branch->conditional;
    }
  }
  return nullptr;
}

const Conditional* Branch::lost_to() const {
  const Conditional* cause = nullptr;
  for (const Branch* branch = this; branch != nullptr; branch = branch->outer) {
    if (branch->own == Presence::absent) {
      if (!branch->conditional->is_cuda_only()) {
        return nullptr;
      }
      cause = branch->conditional;
    }
  }
  return cause;
}

struct RocmReading::OpenConditional {
  Conditional* conditional = nullptr;
  const Branch* outer = nullptr;
  Presence rest = Presence::present;  // Whether no branch so far was taken.
};

RocmReading::RocmReading(const Job& job, const std::vector<const CompileGroup*>& groups)
    : cmake_(job.cmake) {
  Strings always{"__HIP__", "__HIPCC__", "__HIP_PLATFORM_AMD__"};
  append(always, built_against(job.variant.framework) == Framework::torch ? Strings{"USE_ROCM"}
                                                                          : Strings{});
  append(always, job.variant.module.empty() ? Strings{"ROCM_KERNEL"} : Strings{});
  for (const std::string& name : always) {
    macros_[name].facts = defined_as_one;
  }
  Strings sources;
  Strings flags;
  for (const CompileGroup* group : groups) {
    append(sources, group->sources);
    append(flags, group->flags);
    is_converted_ |= group->in_hipified_tree;
  }
  is_tried_ = std::ranges::any_of(
      sources, [&](const auto& source) { return cmake_.hipify.tried_as_written.contains(source); });
  for (const std::string& flag : split(replace_all(join(flags, "\n"), "-D\n", "-D"), "\n")) {
    if (const auto parts = match(flag, "-D([A-Za-z0-9_]+)(=(.*))?")) {
      macros_[parts->at(0)].facts = {
          .is_defined = true, .value = parts->at(1).empty() ? 1 : parse_unsigned(parts->at(2))};
    } else if (flag.starts_with("-U")) {
      macros_[flag.substr(2)].facts = {};
    }
  }
  const Branch* top = &branches_.emplace_back();
  for (const auto& [path, blob] : cmake_.includes->files_seen_from({}, flags)) {
    read(path, unsure_within(top));
  }
  for (const std::string& source : sources) {
    read(source, top);
  }
}

const SourceOffset& RocmReading::offset_after(const BranchToken& brace) const {
  return bodies_.at(&brace);
}

RocmReading::Macro RocmReading::macro(std::string_view name, const std::string& path) const {
  if (const auto found = macros_.find(name); found != macros_.end()) {
    return found->second;
  }
  if (!is_cuda_macro(name)) {
    return {.is_cuda = speaks_of_cuda(name)};
  }
  if (is_converted_ && cmake_.hipify.converted.contains(path)) {
    if (name == "__CUDACC__") {
      return is_tried_ ? Macro{.is_cuda = true} : Macro{.facts = defined_as_one};
    }
    if (name == "USE_CUDA") {
      return {.is_cuda = true};
    }
    // Hipify puts HIP's version in its place, which is below any of CUDA's.
    if (name == "CUDA_VERSION") {
      return {.facts = {.value = 0}, .is_cuda = true};
    }
  }
  return {.facts = undefined, .is_cuda = true};
}

const Branch* RocmReading::unsure_within(const Branch* outer) {
  return &branches_.emplace_back(Branch{.outer = outer,
                                        .own = Presence::unsure,
                                        .presence = std::min(outer->presence, Presence::unsure)});
}

const Branch* RocmReading::enter(OpenConditional& open, const std::string& keyword,
                                 const std::string& operand, const SourcePlace& place) {
  Conditional& conditional = *open.conditional;
  bool tests_cuda = false;
  for (const Token& token : cxx_tokens(operand)) {
    conditional.tests_rocm |= is_rocm_macro(token.text);
    tests_cuda |= macro(token.text, place.file).is_cuda;
  }
  if (conditional.test.empty() || (tests_cuda && !conditional.tests_cuda)) {
    conditional.place = place;
    conditional.test = fmt::format("#{} {}", keyword, join(split(operand, " "), " "));
    conditional.tests_cuda = tests_cuda;
  }
  const auto value =
      value_of_condition(as_expression(keyword, operand),
                         [&](std::string_view name) { return macro(name, place.file).facts; });
  Presence own = std::min(open.rest, Presence::unsure);
  if (value) {
    own = *value == 0 ? Presence::absent : open.rest;
  }
  if (value != 0U) {
    open.rest = value ? Presence::absent : own;
  }
  return &branches_.emplace_back(Branch{.conditional = &conditional,
                                        .outer = open.outer,
                                        .own = own,
                                        .presence = std::min(own, open.outer->presence)});
}

// Only a macro that depends on CUDA gets a value, since the table's sources may differ in others.
void RocmReading::define(const std::string& path, const std::string& operand,
                         const Branch* branch) {
  std::vector<BranchToken>& tokens = tokens_.emplace_back();
  add_tokens(texts_.emplace_back(operand), branch, tokens);
  if (tokens.empty()) {
    return;
  }
  const std::string name(tokens.front().text);
  const std::string rest = operand.substr(std::min(name.size(), operand.size()));
  const auto parameters = std::ranges::find(tokens, ")", &BranchToken::text);
  const BranchTokens body(
      rest.starts_with('(') && parameters != tokens.end() ? parameters + 1 : tokens.begin() + 1,
      tokens.end());
  definitions_.push_back({.name = tokens.front().text, .branch = branch, .body = body});

  const bool is_cuda =
      branch->cuda_only() != nullptr || std::ranges::any_of(body, [&](const BranchToken& token) {
        return macro(token.text, path).is_cuda;
      });
  const bool is_new = !macros_.contains(name) || macros_.at(name).facts.is_defined == false;
  if (branch->presence == Presence::absent) {
    if (branch->lost_to() != nullptr) {
      macros_.try_emplace(name, Macro{.facts = undefined, .is_cuda = true});
    }
  } else if (is_cuda && is_new && branch->presence == Presence::present) {
    const auto value =
        value_of_condition(rest, [&](std::string_view word) { return macro(word, path).facts; });
    macros_[name] = {.facts = {.is_defined = true, .value = value}, .is_cuda = true};
  } else {
    macros_[name] = {.is_cuda = is_cuda && is_new};
  }
}

void RocmReading::include(const std::string& path, const std::string& operand,
                          const Branch* branch) {
  const auto name = match(operand, R"(["<]([^">]+)[">].*)");
  if (!name) {
    return;
  }
  const std::string beside = (fs::path(path).parent_path() / name->front()).lexically_normal();
  if (cmake_.sources.contains(beside)) {
    read(beside, branch);
    return;
  }
  Strings candidates;
  for (const std::size_t file : cmake_.includes->named_like(name->front())) {
    const std::string& candidate = cmake_.includes->all().files[file]->first;
    if (("/" + candidate).ends_with("/" + name->front()) || name->front().starts_with('.')) {
      candidates.push_back(candidate);
    }
  }
  for (const std::string& candidate : candidates) {
    read(candidate, candidates.size() == 1 ? branch : unsure_within(branch));
  }
}

// A file is read again only where it is more surely present than before.
void RocmReading::read(const std::string& path, const Branch* outer) {
  const auto [before, is_new] = read_.try_emplace(path, outer->presence);
  if ((!is_new && before->second >= outer->presence) || depth_ == deepest_include) {
    return;
  }
  before->second = outer->presence;
  ++depth_;
  const std::string original = with_line_feeds(cmake_.sources.at(path).read());
  // Offsets stay, so that lines can be counted in the original.
  const std::string_view text = texts_.emplace_back(replace_all(original, "\\\n", "  "));
  const std::vector<SourceDirective> directives = directives_in(text);
  std::vector<BranchToken>& tokens = tokens_.emplace_back();
  std::vector<OpenConditional> open;
  const Branch* branch = outer;
  SourcePlace place{.file = path, .line = 1};
  std::size_t counted = 0;
  std::size_t from = 0;
  for (std::size_t i = 0; i < directives.size(); ++i) {
    const auto& [start, end, keyword, operand] = directives[i];
    add_tokens(text.substr(from, start - from), branch, tokens);
    place.line += static_cast<std::size_t>(
        std::ranges::count(std::string_view(original).substr(counted, start - counted), '\n'));
    counted = start;
    from = end;
    if (keyword.starts_with("if")) {
      open.push_back({.conditional = &conditionals_.emplace_back(), .outer = branch});
      const bool is_guard = i <= 1 && keyword == "ifndef" && i + 1 < directives.size() &&
                            directives[i + 1].operand == operand;
      branch = is_guard ? branch : enter(open.back(), keyword, operand, place);
    } else if (keyword.starts_with("el") && !open.empty()) {
      branch = enter(open.back(), keyword, operand, place);
    } else if (keyword == "endif" && !open.empty()) {
      branch = open.back().outer;
      open.pop_back();
    } else if (keyword == "define") {
      define(path, operand, branch);
    } else if (keyword == "undef" && branch->presence != Presence::absent) {
      macros_[operand] = {};
    } else if (keyword == "include") {
      include(path, operand, branch);
    }
  }
  add_tokens(text.substr(from), branch, tokens);
  for (const Definition& definition : definitions_in(tokens)) {
    definitions_.push_back(definition);
    if (definition.is_function) {
      const BranchToken& brace = definition.body.front();
      bodies_[&brace] = {.file = path,
                         .offset = static_cast<std::size_t>(brace.text.data() - text.data()) + 1};
    }
  }
  --depth_;
}

}  // namespace kbuild
