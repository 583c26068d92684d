#include "support/memory_meter.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "support/files.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

constexpr std::chrono::milliseconds list_lifetime{25};

// Empty once the process is gone.
std::string status_of(pid_t process) {
  return read_file_or_empty(fmt::format("/proc/{}/status", process));
}

std::uint64_t number_in(const std::string& status, std::string_view key) {
  const std::size_t at = status.find(key);
  return at == std::string::npos ? 0 : std::strtoull(&status[at + key.size()], nullptr, 10);
}

}  // namespace

std::vector<pid_t> MemoryMeter::with_descendants(pid_t process) {
  const std::scoped_lock lock(mutex_);
  if (std::chrono::steady_clock::now() - listed_ > list_lifetime) {
    const auto known = std::exchange(parents_, {});
    children_.clear();
    for (const fs::path& entry : folder_entries("/proc")) {
      if (const auto id =
              static_cast<pid_t>(parse_unsigned(entry.filename().native()).value_or(0))) {
        parents_[id] = known.contains(id) ? known.at(id)
                                          : static_cast<pid_t>(number_in(status_of(id), "\nPPid:"));
        children_.emplace(parents_[id], id);
      }
    }
    listed_ = std::chrono::steady_clock::now();
  }
  std::vector processes{process};
  for (std::size_t i = 0; i < processes.size(); ++i) {
    for (auto [child, end] = children_.equal_range(processes[i]); child != end; ++child) {
      append_missing(processes, {child->second});
    }
  }
  return processes;
}

MemoryMeter::Reading MemoryMeter::measure(pid_t process) {
  Reading reading;
  for (const pid_t id : with_descendants(process)) {
    const std::string status = status_of(id);
    reading.in_use += 1024 * (number_in(status, "\nRssAnon:") + number_in(status, "\nRssShmem:"));
    reading.largest_peak = std::max(reading.largest_peak, 1024 * number_in(status, "\nVmHWM:"));
  }
  return reading;
}

}  // namespace kbuild
