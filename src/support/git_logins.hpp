#pragma once

#include <functional>
#include <optional>
#include <string>

#include "support/netrc.hpp"

namespace kbuild {

// Keeps git from sending the user's credentials where only a project wants them: to a host that
// they were not named for, or over plain HTTP.
class GitLogins {
 public:
  // It runs git with these arguments, in `environment` as that is by then.
  using RunGit = std::function<ProcessResult(const Strings&)>;

  // `url` is the one that git will ask, after any rewrite of the project's `original`. `home` is a
  // new folder, for when git needs another .netrc.
  GitLogins(const std::string& url, const std::string& original, const fs::path& home,
            Environment& environment, RunGit git);

  // For when the server wants a password. Gives git the helpers that were withheld, unless one
  // answers for every host, and says whether it did.
  bool admit_more_helpers();

  // What to do if the server wants a password.
  const std::string& advice() const { return advice_; }

 private:
  Environment& environment_;
  RunGit git_;
  std::optional<std::string> settings_with_all_helpers_;
  std::optional<NetrcFile> netrc_;
  std::string advice_;
};

}  // namespace kbuild
