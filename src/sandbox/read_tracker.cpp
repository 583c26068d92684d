#include "sandbox/read_tracker.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

namespace kbuild {

ReadTracker::ReadTracker() : events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

void ReadTracker::drain() {
  std::array<char, 16384> buffer{};
  ssize_t count = 0;
  while ((count = read(events_.number(), buffer.data(), buffer.size())) > 0) {
    for (std::size_t offset = 0; std::cmp_less(offset, count);) {
      inotify_event event{};
      std::memcpy(&event, &buffer.at(offset), sizeof event);
      offset += sizeof event;
      if ((event.mask & IN_Q_OVERFLOW) != 0) {
        for (const auto& [id, folder] : folders_) {
          folder.watch->complete_ = false;
        }
      } else if (const auto found = folders_.find(event.wd);
                 found != folders_.end() && event.len > 0 && (event.mask & IN_ISDIR) == 0) {
        found->second.watch->opened_.insert(found->second.inside + "/" + &buffer.at(offset));
      }
      offset += event.len;
    }
  }
}

ReadTracker::Watch::~Watch() {
  const std::scoped_lock lock(tracker_.mutex_);
  std::erase_if(tracker_.folders_, [this](const auto& entry) {
    if (entry.second.watch == this) {
      inotify_rm_watch(tracker_.events_.number(), entry.first);
    }
    return entry.second.watch == this;
  });
}

void ReadTracker::Watch::add(const fs::path& folder, const std::string& inside) {
  const std::scoped_lock lock(tracker_.mutex_);
  const int id = inotify_add_watch(tracker_.events_.number(), folder.c_str(), IN_OPEN);
  if (id < 0) {
    complete_ = false;
  } else {
    tracker_.folders_.insert_or_assign(id, Folder{.watch = this, .inside = inside});
  }
}

void ReadTracker::Watch::poll() {
  const std::scoped_lock lock(tracker_.mutex_);
  tracker_.drain();
}

std::optional<std::set<std::string>> ReadTracker::Watch::opened() {
  const std::scoped_lock lock(tracker_.mutex_);
  tracker_.drain();
  // Every command reads something, so silence means a file system that sends no events.
  if (!complete_ || opened_.empty()) {
    return std::nullopt;
  }
  return opened_;
}

}  // namespace kbuild
