#include "support/netrc.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "support/error.hpp"
#include "support/home_folder.hpp"

namespace kbuild {
namespace {

constexpr std::string_view blanks = " \t\r\n";

class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) {}

  // Only where a keyword is due does '#' start a comment.
  std::optional<std::string> keyword() {
    for (skip_to(rest_.find_first_not_of(blanks)); rest_.starts_with('#');
         skip_to(rest_.find_first_not_of(blanks))) {
      skip_to(rest_.find('\n'));
    }
    return rest_.empty() ? std::nullopt : std::optional(to_lower(value()));
  }

  std::string value() {
    skip_to(rest_.find_first_not_of(blanks));
    const std::string_view start = rest_;
    std::string text;
    if (rest_.starts_with('"')) {
      text = quoted();
    } else {
      text = rest_.substr(0, rest_.find_first_of(blanks));
      skip_to(text.size());
    }
    spelling_ = start.substr(0, start.size() - rest_.size());
    return text;
  }

  std::string_view spelling() const { return spelling_; }

  void skip_macro() { skip_to(std::min(rest_.find("\n\n"), rest_.find("\n\r\n"))); }

 private:
  void skip_to(std::size_t at) { rest_.remove_prefix(std::min(at, rest_.size())); }

  std::string quoted() {
    std::string text;
    std::size_t at = 1;
    for (; at < rest_.size() && rest_[at] != '"'; ++at) {
      const bool is_escaped = rest_[at] == '\\' && at + 1 < rest_.size();
      at += is_escaped ? 1 : 0;
      const std::size_t control = std::string_view(is_escaped ? "nrt" : "").find(rest_[at]);
      text += control == std::string_view::npos ? rest_[at] : std::string_view("\n\r\t")[control];
    }
    skip_to(at + 1);
    return text;
  }

  std::string_view rest_;
  std::string_view spelling_;
};

}  // namespace

Netrc::Netrc(const Environment& environment) {
  const std::string text = read_file_or_empty(
      variable(environment, "NETRC").value_or(home_folder(environment) / ".netrc"));
  Words words(text);
  Machine unnamed;
  Machine* entry = &unnamed;
  while (const auto keyword = words.keyword()) {
    if (keyword == "default") {
      has_default_ = true;
      entry = &unnamed;
    } else if (keyword == "macdef") {
      words.skip_macro();
    } else if (contains(Strings{"machine", "login", "user", "password", "account"}, *keyword)) {
      const std::string value = words.value();
      if (keyword == "machine") {
        entry = &machines_.emplace_back(to_lower(value));
      } else if (keyword == "password") {
        entry->password = value;
      } else if (keyword != "account") {
        entry->login = value;
      }
      entry->text.append(*keyword).append(" ").append(words.spelling()).append("\n");
    }
  }
}

std::optional<Netrc::Machine> Netrc::find(const std::string& host, const std::string& login) const {
  for (Machine machine : machines_) {
    machine.login = machine.login.empty() ? login : machine.login;
    if (machine.host == to_lower(host) && (login.empty() || machine.login == login)) {
      return machine;
    }
  }
  return std::nullopt;
}

NetrcFile::NetrcFile(const std::vector<Netrc::Machine>& machines)
    : file_(memfd_create("netrc", MFD_CLOEXEC)) {
  // An empty file is a syntax error to some versions of libcurl.
  std::string text = "\n";
  for (const Netrc::Machine& machine : machines) {
    text += machine.text;
  }
  if (!write_all(file_, text)) {
    throw errno_error("cannot copy .netrc");
  }
}

fs::path NetrcFile::path() const {
  return fs::canonical("/proc/self") / "fd" / std::to_string(file_.number());
}

ProcessResult run_with_named_logins(Command command, const std::stop_token& stop,
                                    const ProcessTick& on_tick) {
  std::optional<NetrcFile> copy;
  if (const Netrc netrc(command.environment); netrc.has_default()) {
    command.environment["NETRC"] = copy.emplace(netrc.machines()).path();
  }
  return run_process(command, stop, on_tick);
}

}  // namespace kbuild
