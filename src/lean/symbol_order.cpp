#include "lean/symbol_order.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

namespace kbuild {
namespace {

using Kind = DeviceSymbol::Kind;

// The namespace, class, function or variable at file scope that a symbol belongs to. Empty for
// std, an operator, or a name that the compiler made up.
std::string_view outermost_name(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) {
    const bool is_made_up = symbol.starts_with("__") || symbol.find_first_of("$.") < symbol.size();
    return is_made_up ? "" : symbol;
  }
  symbol.remove_prefix(2);
  while (true) {
    symbol.remove_prefix(std::min(symbol.find_first_not_of("ZNKVL"), symbol.size()));
    const std::size_t digits = std::min(symbol.find_first_not_of("0123456789"), symbol.size());
    const std::string_view name =
        symbol.substr(digits, parse_unsigned(symbol.substr(0, digits)).value_or(0));
    if (!name.starts_with("_INTERNAL") && !name.starts_with("_GLOBAL__N")) {
      return name;
    }
    symbol.remove_prefix(digits + name.size());
  }
}

// The demangler gives up on a very long name, such as one with CuTe's types.
bool may_be_of_template(const std::string& symbol) {
  const std::string name = demangled(symbol);
  return name.contains('<') || name.starts_with("_Z");
}

// Of a namespace or a class, and no template's.
bool is_plain_variable(const DeviceSymbol& symbol) {
  return symbol.kind == Kind::declared_variable && symbol.name.starts_with("_ZN") &&
         !may_be_of_template(symbol.name);
}

// A unit has roots in place of the host code. They give the kernels in the same order, but may
// instantiate any template earlier or later. Only a kernel's own shared memory has no place in the
// image that could follow from that.
void require_order_without_host_code(const std::vector<DeviceSymbol>& symbols) {
  std::set<std::string, std::less<>> kernels;
  for (const DeviceSymbol& symbol : symbols) {
    if (symbol.kind == Kind::kernel && symbol.name.starts_with("_Z")) {
      kernels.insert(fmt::format("_ZZ{}E", symbol.name.substr(2)));
    }
  }
  for (const DeviceSymbol& symbol : symbols) {
    const auto after = kernels.upper_bound(symbol.name);
    const bool is_kernels_own =
        symbol.is_demoted && after != kernels.begin() && symbol.name.starts_with(*std::prev(after));
    if (symbol.kind != Kind::kernel && !is_kernels_own && may_be_of_template(symbol.name)) {
      throw Unprovable(
          fmt::format("its device code holds {}, whose place may follow from host code",
                      demangled(symbol.name)));
    }
  }
  // Such a template may also be the first to use a string or, under Clang, any variable.
  const auto is_string = [](const DeviceSymbol& symbol) { return !symbol.literal.empty(); };
  const auto is_placed_by_use = [&](const DeviceSymbol& symbol) {
    return symbol.kind == Kind::variable || is_string(symbol) ||
           (symbol.name.starts_with("_ZZ") && !symbol.is_shared &&
            std::ranges::any_of(symbols, is_string));
  };
  if (std::ranges::count_if(symbols, is_placed_by_use) > 1) {
    throw Unprovable("the order of its device variables or strings may follow from host code");
  }
}

bool has_settled_place(const DeviceSymbol& symbol, const LeanText& lean) {
  const std::string_view owner = outermost_name(symbol.name);
  return symbol.kind == Kind::kernel || is_plain_variable(symbol) ||
         (lean.author_words.contains(owner) && !lean.toolchain_names.contains(owner));
}

// The device's mathematics library is linked in after all else.
bool is_linked_in(const std::string& name) {
  return match(name, "__(cudart|internal|ocml|ockl).*").has_value();
}

// From a line that ends in "= {104, 105};".
std::string literal_in(std::string_view line) {
  std::string text;
  for (const std::string& number : split(line.substr(line.find('=') + 1), "{}, ;")) {
    text += static_cast<char>(parse_unsigned(number).value_or(0));
  }
  return fmt::format("{:?}", text.substr(0, text.find('\0')));
}

}  // namespace

std::vector<DeviceSymbol> symbols_in_ptx(std::string_view ptx) {
  std::vector<DeviceSymbol> symbols;
  for (const auto part : std::views::split(ptx, '\n')) {
    const std::string_view line(part);
    const bool is_demoted = line.starts_with("// ") && line.ends_with(" has been demoted");
    if (!line.starts_with('.') && !is_demoted) {
      continue;
    }
    Strings words = split(line.substr(0, line.find_first_of("[=;")), " \t(),");
    const auto has = [&](const char* word) { return contains(words, word); };
    if (is_demoted) {
      symbols.push_back({.name = words.at(1),
                         .kind = Kind::declared_variable,
                         .is_shared = true,
                         .is_demoted = true});
    } else if (has(".entry") || has(".func")) {
      // A function's result, which may be an array, stands before its name.
      symbols.push_back({.name = split(line, " \t();").back(),
                         .kind = has(".entry") ? Kind::kernel : Kind::function});
    } else if (has(".global") || has(".const") || has(".shared") || has(".local")) {
      symbols.push_back({.name = words.back(),
                         .kind = Kind::declared_variable,
                         .is_shared = has(".shared"),
                         .literal = words.back().starts_with("$str") ? literal_in(line) : ""});
    }
  }
  return symbols;
}

std::string with_plain_variables_sorted(std::string_view ptx) {
  Strings lines = split(ptx, "\n");
  const auto variables = std::ranges::stable_partition(lines, [](const std::string& line) {
    return std::ranges::none_of(symbols_in_ptx(line), is_plain_variable);
  });
  std::ranges::sort(variables);
  return join(lines, "\n");
}

std::vector<DeviceSymbol> symbols_in_hip_object(const ElfFile& object) {
  const std::vector<DefinedSymbol> defined = object.defined_symbols();
  std::set<std::string> names;
  std::ranges::transform(defined, std::inserter(names, names.end()), &DefinedSymbol::name);
  std::vector<DeviceSymbol> symbols;
  for (const DefinedSymbol& symbol : defined) {
    if (symbol.is_function) {
      symbols.push_back(
          {.name = symbol.name,
           .kind = names.contains(symbol.name + ".kd") ? Kind::kernel : Kind::function});
    } else if (symbol.name.empty() || (symbol.size > 0 && !symbol.name.ends_with(".kd") &&
                                       !symbol.name.starts_with("__hip_cuid_"))) {
      symbols.push_back({.name = symbol.name, .kind = Kind::variable});
    }
  }
  return symbols;
}

void require_settled_order(const std::vector<DeviceSymbol>& symbols, const LeanText& lean) {
  if (!lean.kernel_choice.empty()) {
    require_order_without_host_code(symbols);
  }
  // One function and one table of that library cannot be out of order.
  std::map<Kind, std::string> linked_in;
  for (const DeviceSymbol& symbol : symbols) {
    if (symbol.name.contains("$_")) {
      throw Unprovable("its device code names a lambda or another type by its number in the file");
    }
    const bool prints = symbol.name == "vprintf" && !lean.device_literals.empty();
    if (has_settled_place(symbol, lean) || lean.device_literals.contains(symbol.literal) ||
        ((is_linked_in(symbol.name) || prints) &&
         linked_in.emplace(symbol.kind, symbol.name).first->second == symbol.name)) {
      continue;
    }
    const bool is_unnamed = symbol.name.empty() || match(symbol.name, "([$.]|__unnamed).*");
    throw Unprovable(
        fmt::format("its device code holds {}, whose place may follow from code that they drop",
                    is_unnamed ? "a string or another unnamed constant" : demangled(symbol.name)));
  }
}

}  // namespace kbuild
