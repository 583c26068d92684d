#pragma once

#include <fmt/format.h>

#include <utility>

#include "support/error.hpp"
#include "support/json.hpp"
#include "support/limits.hpp"

namespace kbuild {

// For a file that a user supplies, since copying or printing a deep value overflows the stack.
inline Json parse_shallow_json(const SourceText& source) {
  return Json::parse(source.text, [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (std::cmp_greater(depth, max_document_depth)) {
      throw Error(fmt::format("{} has over {} levels", source.path, max_document_depth));
    }
    return true;
  });
}

}  // namespace kbuild
