#include "support/free_resources.hpp"

#include <sched.h>

#include <algorithm>
#include <limits>
#include <thread>

#include "support/text.hpp"

namespace kbuild {
namespace {

std::optional<std::uint64_t> number_after(const fs::path& file, std::string_view key) {
  const Strings words = split(read_file_or_empty(file), " \n");
  const auto found = std::ranges::find(words, key);
  return words.end() - found > 1 ? parse_unsigned(found[1]) : std::nullopt;
}

// Files that are cached but idle count as used, though the kernel gives them up on demand.
std::optional<std::uint64_t> free_in_cgroup(const fs::path& folder, bool unified) {
  const auto number = [&](const char* name) {
    return parse_unsigned(trim(read_file_or_empty(folder / name)));
  };
  const auto limit = number(unified ? "memory.max" : "memory.limit_in_bytes");
  if (!limit) {
    return std::nullopt;
  }
  const std::uint64_t used =
      number(unified ? "memory.current" : "memory.usage_in_bytes").value_or(0);
  const std::uint64_t idle =
      number_after(folder / "memory.stat", unified ? "inactive_file" : "total_inactive_file")
          .value_or(0);
  return *limit - std::min(*limit, used - std::min(used, idle));
}

// This process's cgroups and all that enclose them, each with whether it is of version 2.
std::vector<std::pair<fs::path, bool>> cgroups_for(const std::string& controller,
                                                   const fs::path& root) {
  std::vector<std::pair<fs::path, bool>> folders;
  for (const std::string& line : split(read_file_or_empty(root / "proc/self/cgroup"), "\n")) {
    const auto fields = match(line, "[0-9]+:([^:]*):/(.*)");
    if (!fields ||
        !(fields->front().empty() || contains(split(fields->front(), ","), controller))) {
      continue;
    }
    const bool unified = fields->front().empty();
    fs::path folder = root / "sys/fs/cgroup" / (unified ? "" : controller);
    for (const fs::path& part : fs::path(".") / fields->back()) {
      folders.emplace_back(folder /= part, unified);
    }
  }
  return folders;
}

}  // namespace

std::size_t available_cores(const fs::path& root) {
  cpu_set_t allowed;
  std::size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? static_cast<std::size_t>(CPU_COUNT(&allowed))
                          : std::thread::hardware_concurrency();
  for (const auto& [folder, unified] : cgroups_for("cpu", root)) {
    const std::string text = unified ? read_file_or_empty(folder / "cpu.max")
                                     : read_file_or_empty(folder / "cpu.cfs_quota_us") +
                                           read_file_or_empty(folder / "cpu.cfs_period_us");
    if (const auto quota = match(text, "([0-9]{1,18})[ \n]([1-9][0-9]{0,17})\n")) {
      const std::size_t period = std::stoul(quota->back());
      cores = std::min(cores, (std::stoul(quota->front()) + period - 1) / period);
    }
  }
  return std::max<std::size_t>(cores, 1);
}

std::uint64_t available_memory(const fs::path& root) {
  const auto kilobytes = number_after(root / "proc/meminfo", "MemAvailable:");
  std::uint64_t bytes = kilobytes ? *kilobytes * 1024 : std::numeric_limits<std::uint64_t>::max();
  for (const auto& [folder, unified] : cgroups_for("memory", root)) {
    bytes = std::min(bytes, free_in_cgroup(folder, unified).value_or(bytes));
  }
  return std::max<std::uint64_t>(bytes, 1);
}

}  // namespace kbuild
