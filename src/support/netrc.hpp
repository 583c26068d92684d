#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/process.hpp"

namespace kbuild {

// The user's $NETRC or ~/.netrc. libcurl and pip would send its `default` login to any host, so
// neither gets to read a file that has one.
class Netrc {
 public:
  struct Machine {
    std::string host;
    std::string login;
    std::string password;
    std::string text;  // The whole entry, as it is written.
  };

  explicit Netrc(const Environment& environment);

  // The first entry for `host`; with a `login`, the first that has no other.
  std::optional<Machine> find(const std::string& host, const std::string& login = {}) const;

  bool has_default() const { return has_default_; }
  const std::vector<Machine>& machines() const { return machines_; }

 private:
  std::vector<Machine> machines_;
  bool has_default_ = false;
};

// A .netrc for other programs. It lies in memory, so that not even a kill leaves it on a disk.
class NetrcFile {
 public:
  explicit NetrcFile(const std::vector<Netrc::Machine>& machines);

  fs::path path() const;

 private:
  Descriptor file_;
};

// Runs pip or micromamba, which then see only the entries that name a host.
ProcessResult run_with_named_logins(Command command, const std::stop_token& stop,
                                    const ProcessTick& on_tick = {});

}  // namespace kbuild
