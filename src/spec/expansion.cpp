#include "spec/expansion.hpp"

#include <fmt/format.h>

#include "support/limits.hpp"

namespace kbuild {

void Expansion::add(const Node& node, std::size_t depth) {
  bytes_ += node.path.size() + node.scalar.size();
  if (++values_ > max_document_values || depth > max_document_depth ||
      bytes_ > max_expanded_bytes) {
    node.reject(
        fmt::format("the file expands to over {} values, {} levels or {}", max_document_values,
                    max_document_depth, format_bytes(max_expanded_bytes)),
        "look for deep nesting, or an alias that refers to itself or to other aliases");
  }
}

}  // namespace kbuild
