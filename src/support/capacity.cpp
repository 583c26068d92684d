#include "support/capacity.hpp"

#include <algorithm>
#include <limits>

#include "support/error.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

std::string text_of(const fs::path& file) {
  try {
    return read_file(file);
  } catch (const Error&) {
    return {};
  }
}

std::optional<std::uint64_t> number_after(const fs::path& file, std::string_view key) {
  const Strings words = split(text_of(file), " \n");
  const auto found = std::ranges::find(words, key);
  return words.end() - found > 1 ? parse_unsigned(found[1]) : std::nullopt;
}

// Files that are cached but idle count as used, though the kernel gives them up on demand.
std::optional<std::uint64_t> free_in_cgroup(const fs::path& folder, bool unified) {
  const auto number = [&](const char* name) {
    return parse_unsigned(trim(text_of(folder / name)));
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

}  // namespace

Capacity::Lease::Lease(Capacity& capacity, Resources wanted)
    : capacity_(capacity),
      held_{.cores = std::min(wanted.cores, capacity.total_.cores),
            .memory = std::min(wanted.memory, capacity.total_.memory)} {
  std::unique_lock lock(capacity_.mutex_);
  Resources& free = capacity_.free_;
  const std::uint64_t turn = capacity_.arrived_++;
  capacity_.changed_.wait(lock, [&] {
    return turn == capacity_.admitted_ && held_.cores <= free.cores && held_.memory <= free.memory;
  });
  ++capacity_.admitted_;
  free.cores -= held_.cores;
  free.memory -= held_.memory;
  capacity_.changed_.notify_all();
}

Capacity::Lease::~Lease() {
  const std::scoped_lock lock(capacity_.mutex_);
  capacity_.free_.cores += held_.cores;
  capacity_.free_.memory += held_.memory;
  capacity_.changed_.notify_all();
}

std::uint64_t available_memory(const fs::path& root) {
  const auto kilobytes = number_after(root / "proc/meminfo", "MemAvailable:");
  std::uint64_t bytes = kilobytes ? *kilobytes * 1024 : std::numeric_limits<std::uint64_t>::max();
  for (const std::string& line : split(text_of(root / "proc/self/cgroup"), "\n")) {
    const auto fields = match(line, "[0-9]+:(|memory):/(.*)");
    if (!fields) {
      continue;
    }
    fs::path folder = root / "sys/fs/cgroup" / fields->front();
    for (const fs::path& part : fs::path(".") / fields->back()) {
      folder /= part;
      bytes = std::min(bytes, free_in_cgroup(folder, fields->front().empty()).value_or(bytes));
    }
  }
  return std::max<std::uint64_t>(bytes, 1);
}

}  // namespace kbuild
