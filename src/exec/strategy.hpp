#pragma once

#include <algorithm>
#include <atomic>
#include <csignal>
#include <stop_token>

#include "exec/action.hpp"
#include "store/action_result.hpp"

namespace kbuild {

// How the loop steers and watches one run of an action.
struct Execution {
  std::size_t threads = 1;
  std::stop_source stop;
  std::atomic<std::uint64_t> memory = 0;  // In use now, as far as the strategy can tell.
};

// Where actions run and results are kept. An action declares its argv, its outputs, and its inputs
// and layers by digest. That is all that the Remote Execution API's Execute needs. find and record
// stand where its GetActionResult and UpdateActionResult do, but may key a result by only the
// inputs that were read. They block, and many threads call them at once.
class Strategy {
 public:
  virtual ~Strategy() = default;

  virtual std::optional<ActionResult> find(const Action& action) = 0;
  // Throws Interrupted once it is stopped.
  virtual ActionResult execute(const Action& action, Execution& execution) = 0;
  virtual void record(const Action& action, const ActionResult& result) = 0;

  // Of two actions with one name, the second can wait and then find the result of the first.
  virtual std::optional<std::string> shared_name(const Action& action) const = 0;
  virtual std::size_t parallel_look_ups() const = 0;
};

// Whether the command, or a program that it started, ended by SIGKILL.
inline bool was_killed(const ActionResult& result) {
  const Strings reports{"Killed signal terminated program", "died due to signal 9",
                        "unable to execute command: Killed", "\nKilled\n"};
  return result.status == 128 + SIGKILL ||
         (!result.succeeded() &&
          std::ranges::any_of(reports, [printed = "\n" + result.printed](const auto& text) {
            return printed.contains(text);
          }));
}

}  // namespace kbuild
