#pragma once

#include <sys/stat.h>

#include <optional>

#include "loader/runtime.hpp"

namespace kbuild::guest {

// As under the other runners, a command is user 1000 on the host "kbuild".
inline constexpr unsigned own_id = 1000;

// Whether a user or group that a call names is the command's own, or is to stay as it is.
constexpr bool is_own_id(long id) {
  return static_cast<unsigned>(id) == own_id || static_cast<int>(id) == -1;
}

void hide_owner(struct stat& status);

// Nothing for a call that is not about users or the host's name.
std::optional<long> identity_call(long number, const Arguments& arguments);

}  // namespace kbuild::guest
