#include "store/layer_guard.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "store/layer_seal.hpp"

namespace kbuild {
namespace {

constexpr std::uint32_t addition = IN_CREATE | IN_MOVED_TO;

// inotify misses what another host writes, or what goes through a hard link elsewhere. So a check
// also expires, after so many times as long as it took.
constexpr int lifetime_of_check = 100;

}  // namespace

LayerState LayerGuard::check(const Digest& layer, const LayerSeal& seal) {
  Checked& checked = entry_for(layer);
  const std::scoped_lock lock(checked.checking);
  read_events();
  if (const auto start = Clock::now();
      checked.has_changed.exchange(false) || !checked.stamp || start > checked.holds_until) {
    checked.stamp.reset();
    checked.stamp = seal.verify([&](const fs::path& folder) { watch(folder, checked); });
    checked.holds_until = start + (Clock::now() - start) * lifetime_of_check;
  }
  return {.stamp = *checked.stamp, .additions = checked.additions};
}

LayerGuard::Checked& LayerGuard::entry_for(const Digest& layer) {
  const std::scoped_lock lock(mutex_);
  if (layers_.empty()) {
    events_ = Descriptor(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  }
  return layers_[layer];
}

void LayerGuard::watch(const fs::path& folder, Checked& checked) {
  constexpr std::uint32_t kinds =
      addition | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM;
  const std::scoped_lock lock(mutex_);
  if (const int watch = inotify_add_watch(events_.number(), folder.c_str(), kinds); watch >= 0) {
    by_watch_[watch] = &checked;
  } else {
    // This frees the user's watches for the tracking of reads.
    events_ = Descriptor();
  }
}

void LayerGuard::read_events() {
  const std::scoped_lock lock(mutex_);
  if (events_.number() < 0) {
    distrust_all();
  }
  std::array<char, 16384> buffer{};
  for (ssize_t count = 0; (count = read(events_.number(), buffer.data(), buffer.size())) > 0;) {
    inotify_event event{};
    for (std::size_t at = 0; std::cmp_less(at, count); at += sizeof event + event.len) {
      std::memcpy(&event, &buffer.at(at), sizeof event);
      const auto watched = by_watch_.find(event.wd);
      if (watched == by_watch_.end()) {
        distrust_all();  // The queue overflowed.
        continue;
      }
      watched->second->has_changed = true;
      if ((event.mask & addition) != 0 && !is_bytecode(&buffer.at(at + sizeof event))) {
        ++watched->second->additions;
      }
    }
  }
}

void LayerGuard::distrust_all() {
  for (auto& [layer, checked] : layers_) {
    checked.has_changed = true;
  }
}

}  // namespace kbuild
