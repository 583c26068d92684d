#include "support/outage.hpp"

#include <fmt/format.h>

#include <random>

namespace kbuild {

using std::chrono::milliseconds;
using std::chrono::seconds;

namespace {

milliseconds backoff(int failures, int most_doublings) {
  return milliseconds(250 << std::min(failures, most_doublings));
}

}  // namespace

Unavailable Unavailable::busy(const std::string& message, seconds retry_after) {
  Unavailable fault(message);
  fault.retry_after_ = retry_after;
  return fault;
}

milliseconds jittered_backoff(int failures) {
  const auto longest = backoff(failures, 7).count();
  std::random_device entropy;
  return milliseconds(std::uniform_int_distribution(longest / 2, longest)(entropy));
}

seconds patience_from(const Environment& environment, const char* name, seconds otherwise) {
  const std::string text = variable(environment, name).value_or(std::to_string(otherwise.count()));
  if (!match(text, "[0-9]{1,6}")) {
    throw UsageError(fmt::format("{} cannot be '{}'", name, text),
                     {.hint = "write a number of seconds, like 300"});
  }
  return seconds(std::stol(text));
}

seconds download_patience(const Environment& environment) {
  return patience_from(environment, "KBUILD_DOWNLOAD_PATIENCE", seconds(90));
}

std::optional<milliseconds> Outage::next_wait(milliseconds patience, seconds requested) {
  const auto now = std::chrono::steady_clock::now();
  if (failures_ == 0) {
    start_ = now;
  }
  if (now - start_ >= patience || requested > longest_requested_wait) {
    return std::nullopt;
  }
  // From 0.25 to 8 s.
  return std::max<milliseconds>(backoff(failures_++, 5), requested);
}

std::string waiting_notice(const std::string& failure, milliseconds wait) {
  return fmt::format("{}; trying again in {} s", failure, std::chrono::ceil<seconds>(wait).count());
}

}  // namespace kbuild
