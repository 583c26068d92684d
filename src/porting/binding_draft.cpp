#include "porting/binding_draft.hpp"

#include <fmt/format.h>

#include <ranges>

#include "porting/operator_draft.hpp"
#include "porting/type_aliases.hpp"
#include "support/cxx_tokens.hpp"

namespace kbuild {
namespace {

constexpr std::string_view macro = "PYBIND11_MODULE";
constexpr const char* python_header = R"([<"](torch/(extension|python)\.h|pybind11/.*)[>"] *)";

bool is_python_include(const SourceDirective& directive) {
  return directive.keyword == "include" && match(trim(directive.operand), python_header);
}

std::string with_plain_includes(std::string text) {
  for (const SourceDirective& directive : directives_in(text) | std::views::reverse) {
    if (is_python_include(directive)) {
      text.replace(directive.start, directive.end - directive.start,
                   directive.operand.contains("torch/") ? "#include <torch/all.h>\n" : "");
    }
  }
  return text;
}

std::string unquoted(std::string_view literal) { return replace_all(literal, "\"", ""); }

// From the arguments of m.def. Nothing if it binds a lambda, a cast or the like.
std::optional<BoundFunction> bound_function(const std::vector<Words>& parts) {
  const auto function =
      parts.size() < 2
          ? std::nullopt
          : match(spelled(parts[1]), R"((torch::wrap_pybind_function\()?&?([A-Za-z0-9_:]+)\)?)");
  if (!function || !match(spelled(parts[0]), R"("[A-Za-z_][A-Za-z0-9_]*")")) {
    return std::nullopt;
  }
  BoundFunction bound{.name = unquoted(spelled(parts[0])), .function = function->back()};
  for (const Words& part : parts | std::views::drop(2)) {
    if (const auto argument =
            match(spelled(part), R"(([a-z0-9]+::arg\()?("[^"]*")(_a|\))(=(.*))?)")) {
      bound.arguments.emplace_back(unquoted(argument->at(1)), argument->back());
    }
  }
  return bound;
}

class Drafter {
 public:
  explicit Drafter(const Project& project) {
    for (const auto& [path, blob] : project.sources) {
      texts_.emplace(path, with_regular_line_ends(blob.read()));
      aliases_.read(texts_.at(path));
    }
  }

  BindingDraft draft(const std::string& wanted) {
    draft_.path = choose(wanted);
    const std::string& text = texts_.at(draft_.path);
    const Words words = words_of(text);
    const auto start =
        static_cast<std::size_t>(std::ranges::find(words, macro, &Word::text) - words.begin());
    const Bracketed head = bracketed(words, start + 1);
    const std::size_t end = bracketed(words, head.close + 1).close;
    if (head.parts.size() < 2 || end >= words.size()) {
      throw Error(fmt::format("the {} in {} does not end", macro, draft_.path),
                  {.hint = "mend its brackets"});
    }
    note_surroundings(words[start].offset, words[end].offset);
    Words statement;
    for (std::size_t at = head.close + 2; at < end; ++at) {
      const std::size_t last = match(words[at].text, "[({]") ? bracketed(words, at).close : at;
      statement.insert(statement.end(), words.begin() + static_cast<std::ptrdiff_t>(at),
                       words.begin() + static_cast<std::ptrdiff_t>(last) + 1);
      if (words[at].text == ";") {
        add_statement(std::exchange(statement, {}), spelled(head.parts[1]));
      }
      at = last;
    }
    draft_.text = with_plain_includes(text.substr(0, words[start].offset)) +
                  fmt::format(
                      "#include <torch/library.h>\n\n#include \"registration.h\"\n\n{}"
                      "TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {{\n{}}}\n\n"
                      "REGISTER_EXTENSION(TORCH_EXTENSION_NAME)",
                      wrappers_, block_) +
                  text.substr(words[end].offset + 1);
    return draft_;
  }

 private:
  std::string choose(const std::string& wanted) const {
    Strings paths;
    for (const auto& [path, text] : texts_) {
      if (text.contains(macro) && std::ranges::contains(words_of(text), macro, &Word::text)) {
        paths.push_back(path);
      }
    }
    if (paths.empty()) {
      throw Error(fmt::format("no listed source has a {}", macro),
                  {.hint = "list the binding in the spec"});
    }
    if (wanted.empty() ? paths.size() > 1 : !contains(paths, wanted)) {
      throw UsageError(fmt::format("these have a {}: {}", macro, join(paths, ", ")),
                       {.hint = "name one with --source"});
    }
    return wanted.empty() ? paths.front() : wanted;
  }

  void decide(const std::string& text) {
    draft_.decisions.push_back(text);
    block_ += fmt::format("  // TODO: {}.\n", join(split(text, "\r\n"), " "));
  }

  void note_surroundings(std::size_t start, std::size_t end) {
    decide(
        "each operator serves every device, and has no autograd formula or fake kernel; name its "
        "device in place of CompositeExplicitAutograd");
    if (!draft_.path.starts_with("torch-ext/")) {
      decide("move this file to torch-ext/, or add that folder to `include`, for registration.h");
    }
    for (const auto& [path, text] : texts_) {
      const auto directives = directives_in(text);
      if (path != draft_.path && std::ranges::any_of(directives, is_python_include)) {
        decide(fmt::format("{} includes Python's headers too; give it torch/all.h in their place",
                           path));
      } else if (path == draft_.path &&
                 std::ranges::any_of(directives, [&](const SourceDirective& one) {
                   return one.start > start && one.start < end;
                 })) {
        decide(
            "the module had directives such as #ifdef, and the draft has the functions of all "
            "branches");
      }
    }
  }

  // The most fully named of its declarations. Nothing if there is none, or they are overloads.
  std::optional<Signature> signature_of(const std::string& function) const {
    const std::string name = function.substr(function.rfind(':') + 1);
    std::optional<Signature> best;
    for (const auto& [path, text] : texts_) {
      for (const Signature& one :
           text.contains(name) ? signatures_of(name, words_of(text)) : std::vector<Signature>{}) {
        if (best && best->parameters.size() != one.parameters.size()) {
          return std::nullopt;
        }
        if (!best || std::ranges::contains(best->parameters, "", &Parameter::name)) {
          best = one;
        }
      }
    }
    return best;
  }

  void add_statement(const Words& statement, const std::string& module) {
    constexpr std::size_t shown = 70;
    const bool is_def = spelled(statement).starts_with(module + ".def(");
    // Calls may be chained.
    for (std::size_t at = 1;
         is_def && at + 2 < statement.size() && statement[at + 1].text == "def";) {
      const Bracketed call = bracketed(statement, at + 2);
      const auto bound = bound_function(call.parts);
      const auto signature = bound ? signature_of(bound->function) : std::nullopt;
      if (signature && !contains(draft_.operators, bound->name)) {
        add_operator(*bound, *signature);
      } else {
        decide(
            fmt::format("{} is left out: it is a lambda, a template or overloaded, or no listed "
                        "file declares it",
                        call.parts.empty() ? "a function" : unquoted(spelled(call.parts.front()))));
      }
      at = call.close + 1;
    }
    if (!is_def && statement.size() > 1 && !spelled(statement).starts_with(module + ".doc(")) {
      decide(fmt::format(
          "{} is left out: only functions become operators; a class can go through torch::class_",
          spelled(statement).substr(0, shown)));
    }
  }

  void add_operator(const BoundFunction& bound, Signature signature) {
    signature.result = aliases_.expanded(signature.result);
    for (Parameter& parameter : signature.parameters) {
      parameter.type = aliases_.expanded(parameter.type);
    }
    const OperatorDraft drafted = draft_operator(bound, signature);
    block_ += '\n';
    for (const std::string& decision : drafted.decisions) {
      decide(decision);
    }
    if (!drafted.wrapper.empty()) {
      draft_.operators.push_back(bound.name);
      wrappers_ += drafted.wrapper + '\n';
      block_ += drafted.registration;
    }
  }

  TextTable texts_;
  TypeAliases aliases_;
  BindingDraft draft_;
  std::string wrappers_;
  std::string block_;
};

}  // namespace

BindingDraft draft_binding(const Project& project, const std::string& path) {
  return Drafter(project).draft(path.empty() ? "" : fs::path(path).lexically_normal());
}

}  // namespace kbuild
