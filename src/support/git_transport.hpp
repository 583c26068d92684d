#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "support/git_fetch.hpp"

namespace kbuild {

struct GitAnswer {
  enum class Kind : std::uint8_t {
    done,
    no_such_commit,
    only_names,  // The server hands out no commit by its id.
    only_whole,  // It cannot leave out history.
    may_pass,
    failed,
  };

  Kind kind = Kind::done;
  std::string said;
  std::string hint;
};

// Fetches a request's URL into the bare repository in its scratch space.
class GitTransport {
 public:
  virtual ~GitTransport() = default;

  // After the user's rewrites, which may have put a secret in it.
  virtual std::string url() const = 0;

  // A depth of 0 is all history.
  virtual GitAnswer fetch(const Strings& refspecs, int depth) = 0;
};

std::unique_ptr<GitTransport> users_git(const fs::path& program, const GitRequest& request);
std::unique_ptr<GitTransport> built_in_git(const GitRequest& request);

}  // namespace kbuild
