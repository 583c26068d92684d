#pragma once

#include <cstdint>
#include <vector>

#include "lean/token_cursor.hpp"

namespace kbuild {

// One declaration of a namespace or a class, as far as its tokens tell without any look-up.
struct Declaration {
  enum class Kind : std::uint8_t {
    unknown,  // Whatever has none of the shapes below. It may span several declarations.
    scope,    // A namespace, or extern "C" { }.
    type,     // A class or an enumeration.
    alias,
    function,
    variable,
    assertion,
  };

  Kind kind = Kind::unknown;
  std::size_t begin = 0;  // These three count tokens.
  std::size_t end = 0;
  std::size_t body = 0;        // The '{' of a scope, a class or a function. Zero if it has none.
  std::size_t definition = 0;  // Of a function with a body: that, or the ':' before it.
  std::size_t parent = 0;      // The first declaration is the whole file.
  std::vector<std::size_t> members;

  // Code reaches it only by spelling one of these. Empty if it acts unnamed, as an operator, a
  // constructor, a virtual function, a data member or a using-directive does.
  Words names;
  // Words that it cannot matter without, if they name classes or namespaces.
  Words prerequisites;
  // What qualifies its name, the classes that it is specialised for or that a function deduces
  // from, and the scopes that declare those. No conversion leads to any of them.
  Words exact_types;
  std::vector<TokenCursor::Name> qualified_types;  // Those classes, if they have a qualifier.
  Words parameter_types;  // The words of a function's other parameters that are plain types.
  std::string_view operator_name;  // What follows "operator".
  bool is_template = false;        // Or a member of one.
  bool is_inline = false;          // Of a scope.
  bool is_qualified = false;  // Of a function: it defines a member that was declared elsewhere.
};

// Parents come before their members.
std::vector<Declaration> read_declarations(const Preprocessed& text);

}  // namespace kbuild
