#pragma once

#include <fmt/format.h>
#include <git2.h>

#include <memory>
#include <string_view>

#include "support/error.hpp"

namespace kbuild::libgit2 {

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

inline void check(int status, std::string_view what) {
  if (status < 0) {
    throw Error(fmt::format("{}: {}", what, git_error_last()->message));
  }
}

// Calls a libgit2 function whose first parameter receives a new object.
template <typename Object, typename... Parameters, typename... Arguments>
Owned<Object> make(std::string_view what, void (*release)(Object*),
                   int (*create)(Object**, Parameters...), Arguments... arguments) {
  Object* object = nullptr;
  check(create(&object, arguments...), what);
  return {object, release};
}

}  // namespace kbuild::libgit2
