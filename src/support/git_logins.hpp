#pragma once

#include <optional>
#include <string>

#include "support/netrc.hpp"

namespace kbuild {

// Keeps git from sending the user's credentials where only a project wants them: to a host that
// they were not named for, or over plain HTTP.
class GitLogins {
 public:
  // `url` is the one that git will ask. `helpers` is what `git config -z --get-regexp` lists of
  // the credential helpers. `home` is a new folder, for when git needs another .netrc.
  GitLogins(const std::string& url, bool is_rewritten, const std::string& helpers,
            const fs::path& home, Environment& environment);

  // What to do if the server wants a password.
  const std::string& advice() const { return advice_; }

 private:
  std::optional<NetrcFile> netrc_;
  std::string advice_;
};

}  // namespace kbuild
