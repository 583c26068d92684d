#include "porting/operator_draft.hpp"

#include <fmt/format.h>

#include <array>

namespace kbuild {
namespace {

struct TypeRule {
  const char* pattern;  // For the type without const, & and the usual namespaces.
  const char* schema;
  const char* taken_as = "";  // Empty: the dispatcher takes the function's own.
};

constexpr std::array rules{
    TypeRule{.pattern = "Tensor", .schema = "Tensor"},
    TypeRule{.pattern = "optional<Tensor>", .schema = "Tensor?"},
    TypeRule{.pattern = "vector<Tensor>|TensorList|ArrayRef<Tensor>", .schema = "Tensor[]"},
    TypeRule{.pattern = "bool", .schema = "bool"},
    TypeRule{.pattern = "int64_t|long", .schema = "int"},
    TypeRule{.pattern = "int|unsigned( int| long)?|long long|short|s?size_t|u?int(8|16|32|64)_t",
             .schema = "int",
             .taken_as = "int64_t"},
    TypeRule{.pattern = "double", .schema = "float"},
    TypeRule{.pattern = "float", .schema = "float", .taken_as = "double"},
    TypeRule{.pattern = "string|string_view", .schema = "str"},
    TypeRule{.pattern = "vector<int64_t>|IntArrayRef", .schema = "int[]"},
    TypeRule{.pattern = "vector<double>", .schema = "float[]"},
    TypeRule{.pattern = "optional<int64_t>", .schema = "int?"},
    TypeRule{.pattern = "optional<int>", .schema = "int?", .taken_as = "std::optional<int64_t>"},
    TypeRule{.pattern = "optional<double>", .schema = "float?"},
    TypeRule{.pattern = "optional<float>", .schema = "float?", .taken_as = "std::optional<double>"},
    TypeRule{.pattern = "optional<bool>", .schema = "bool?"},
    TypeRule{.pattern = "ScalarType|Dtype", .schema = "ScalarType"},
    TypeRule{.pattern = "optional<(ScalarType|Dtype)>", .schema = "ScalarType?"},
    TypeRule{.pattern = "Device", .schema = "Device"}};

std::string without_qualifiers(std::string type) {
  for (const char* word : {"const ", " const", "&"}) {
    type = replace_all(type, word, "");
  }
  return type;
}

const TypeRule* rule_for(const std::string& type) {
  std::string bare = without_qualifiers(type);
  for (const char* space : {"torch::", "at::", "c10::", "std::"}) {
    bare = replace_all(bare, space, "");
  }
  const auto* found = std::ranges::find_if(
      rules, [&](const TypeRule& rule) { return match(bare, rule.pattern).has_value(); });
  return found == rules.end() ? nullptr : found;
}

std::string dispatched_type(const std::string& type, const TypeRule& rule) {
  return *rule.taken_as != '\0' ? rule.taken_as : without_qualifiers(type);
}

// The schema's spelling and the wrapper's. Nothing if a part has no counterpart.
std::optional<std::pair<std::string, std::string>> result_of(const std::string& type) {
  if (type == "void") {
    return std::pair("()", "void");
  }
  if (const TypeRule* rule = rule_for(type)) {
    return std::pair(rule->schema, dispatched_type(type, *rule));
  }
  const auto tuple = match(type, "(std::)?(tuple|pair)<(.*)>");
  if (!tuple) {
    return std::nullopt;
  }
  Strings schemas;
  Strings types;
  const std::string list = "(" + tuple->back() + ")";
  for (const Words& part : bracketed(words_of(list), 0).parts) {
    const TypeRule* rule = rule_for(spelled(part));
    if (rule == nullptr) {
      return std::nullopt;
    }
    schemas.emplace_back(rule->schema);
    types.push_back(dispatched_type(spelled(part), *rule));
  }
  return std::pair("(" + join(schemas, ", ") + ")", "std::tuple<" + join(types, ", ") + ">");
}

std::optional<std::string> schema_default(const std::string& value) {
  if (match(value, "true|false")) {
    return value == "true" ? "True" : "False";
  }
  if (match(value, R"(.*(nullopt|none\(\)))")) {
    return "None";
  }
  const auto number = match(value, "(-?[0-9]+(\\.[0-9]*)?(e-?[0-9]+)?)f?");
  return number ? std::optional(number->front()) : std::nullopt;
}

OperatorDraft undrafted(const BoundFunction& bound, const std::string& type) {
  return {.decisions = {
              fmt::format("{} is left out: an operator has no type like {}", bound.name, type)}};
}

}  // namespace

OperatorDraft draft_operator(const BoundFunction& bound, const Signature& signature) {
  const auto result = result_of(signature.result);
  if (!result) {
    return undrafted(bound, signature.result);
  }
  OperatorDraft draft;
  Strings schemas;
  Strings parameters;
  Strings names;
  Strings tensors;
  Strings narrowed;
  for (const auto& [type, own_name] : signature.parameters) {
    const TypeRule* rule = rule_for(type);
    if (rule == nullptr) {
      return undrafted(bound, type);
    }
    const std::size_t index = names.size();
    auto [name, value] = index < bound.arguments.size() ? bound.arguments[index]
                                                        : std::pair(own_name, std::string());
    name = match(name, "[A-Za-z_][A-Za-z0-9_]*") ? name : fmt::format("argument{}", index + 1);
    std::string schema = rule->schema;
    if (schema.starts_with("Tensor")) {
      // A guess, from a reference that is not const.
      if (type.ends_with('&') && !type.contains("const")) {
        schema.insert(std::string_view("Tensor").size(), fmt::format("(a{}!)", index));
      }
      tensors.push_back(name);
    } else if (std::string_view(rule->taken_as).contains("int64_t")) {
      narrowed.push_back(name);
    }
    const auto fallback = schema_default(value);
    if (!value.empty() && !fallback) {
      draft.decisions.push_back(
          fmt::format("{}: give {} its default, which was {}", bound.name, name, value));
    }
    schemas.push_back(fmt::format("{} {}{}", schema, name, fallback ? "=" + *fallback : ""));
    parameters.push_back(dispatched_type(type, *rule) + " " + name);
    names.push_back(name);
  }
  if (!tensors.empty()) {
    draft.decisions.push_back(
        fmt::format("{}: which of {} does it write to or return? Each such one needs a mark of its "
                    "own, like Tensor(a!); those here are guesses",
                    bound.name, join(tensors, ", ")));
  }
  if (!narrowed.empty()) {
    draft.decisions.push_back(fmt::format("{}: check the range of {}, which pybind11 did",
                                          bound.name, join(narrowed, ", ")));
  }
  draft.wrapper =
      fmt::format("static {} {}_op({}) {{\n  return {}({});\n}}\n", result->second, bound.name,
                  join(parameters, ", "), bound.function, join(names, ", "));
  draft.registration = fmt::format(
      "  ops.def(\"{0}({1}) -> {2}\");\n  ops.impl(\"{0}\", "
      "c10::DispatchKey::CompositeExplicitAutograd, &{0}_op);\n",
      bound.name, join(schemas, ", "), result->first);
  return draft;
}

}  // namespace kbuild
