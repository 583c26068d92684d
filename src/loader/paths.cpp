#include "loader/paths.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <span>

namespace kbuild::guest {
namespace {

constexpr int most_links = 40;
constexpr std::string_view own_descriptors = "/proc/self/fd/";

// The innermost mount that holds `path`, which is on the side that `side` names.
const Layout::Mount* mount_holding(std::string_view path, Layout::Text Layout::Mount::* side) {
  const Layout& layout = *process().layout;
  const Layout::Mount* best = nullptr;
  for (const Layout::Mount& mount : std::span(layout.mounts.data(), layout.mount_count)) {
    if ((best == nullptr || (mount.*side).size >= (best->*side).size) &&
        is_within(path, layout[mount.*side])) {
      best = &mount;
    }
  }
  return best;
}

long find_host(Place& place) {
  const Layout& layout = *process().layout;
  place.mount = mount_holding(place.inside.view(), &Layout::Mount::inside);
  place.host.clear()
      .append(layout[place.mount->host])
      .append(after(place.inside.view(), place.mount->inside.size));
  if (place.host.view().empty()) {
    place.host.append("/");
  }
  return place.inside.too_long() || place.host.too_long() ? -ENAMETOOLONG : 0;
}

// Rewrites a path that the kernel has reported, in place. -ENOENT if no mount holds it.
long to_inside(char* path, std::size_t size, std::size_t room) {
  const Layout& layout = *process().layout;
  const Layout::Mount* mount =
      path[0] == '/' ? mount_holding({path, size}, &Layout::Mount::host) : nullptr;
  if (mount == nullptr) {
    return -ENOENT;
  }
  const std::size_t rest = size == 1 ? 0 : size - mount->host.size;
  if (mount->inside.size + rest >= room) {
    return -ENAMETOOLONG;
  }
  __builtin_memmove(path + mount->inside.size, path + mount->host.size, rest);
  std::ranges::copy(layout[mount->inside], path);
  return static_cast<long>(mount->inside.size + rest);
}

std::uint64_t hash_of(std::string_view text, std::uint64_t hash = 0xcbf29ce484222325) {
  for (const char byte : text) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }
  return hash;
}

std::atomic_ref<std::uint64_t> slot_of(std::uint64_t hash) {
  auto& slots = process().known_folders;
  return std::atomic_ref(slots[(hash >> 32) % slots.size()]);
}

long parse_number(std::string_view digits) {
  long number = digits.empty() || digits.size() > 9 ? -1 : 0;
  for (const char digit : digits) {
    number = number < 0 || digit < '0' || digit > '9' ? -1 : (number * 10) + (digit - '0');
  }
  return number;
}

// One walk along a path. What remains of it stands at the end of a buffer, so that a link's target
// can be put in front.
class Walk {
 public:
  // NOLINTNEXTLINE(*-member-init): as for Path
  Walk(Place& place, std::string_view path, Last last)
      : place_(place), start_(path_limit - path.size()), last_(last) {
    std::ranges::copy(path, &buffer_[start_]);
  }

  long run() {
    std::string_view suffix;
    while (skip_slashes()) {
      const std::string_view name = take_name();
      const bool has_slash = start_ < buffer_.size();
      const bool is_last = std::ranges::all_of(rest(), [](char c) { return c == '/'; });
      suffix = has_slash ? "/" : "";
      if (name == "." || name == "..") {
        suffix = "/.";
        if (name == "..") {
          step_up();
        }
        continue;
      }
      step_down(name);
      const bool follows = last_ == Last::follow || (last_ == Last::keep && has_slash);
      if (is_last && !follows) {
        break;
      }
      if (const long result = is_last ? follow() : enter(); result < 0) {
        return result;
      }
    }
    const long result = find_host(place_);
    place_.host.append(suffix);
    return result;
  }

 private:
  std::string_view rest() const { return {buffer_.data() + start_, buffer_.size() - start_}; }

  bool skip_slashes() {
    while (rest().starts_with('/')) {
      ++start_;
    }
    return !rest().empty();
  }

  std::string_view take_name() {
    const std::string_view name(rest().begin(), std::ranges::find(rest(), '/'));
    start_ += name.size();
    return name;
  }

  void step_up() {
    const std::string_view path = place_.inside.view();
    hash_ = hash_of(place_.inside.shorten(path.empty() ? 0 : path.rfind('/')).view());
  }

  void step_down(std::string_view name) {
    if (place_.inside.view() == "/proc" &&
        (name == "thread-self" || parse_number(name) == call(SYS_getpid))) {
      name = "self";
    }
    place_.inside.append("/").append(name);
    hash_ = hash_of(name, hash_of("/", hash_));
  }

  long enter() {
    if (slot_of(hash_).load(std::memory_order_relaxed) == hash_) {
      return 0;
    }
    if (const long result = find_host(place_); result < 0) {
      return result;
    }
    struct stat status{.st_mode = S_IFDIR};
    if (!place_.is_mount_point() || place_.mount->access == Access::device) {
      if (const long result =
              call(SYS_newfstatat, AT_FDCWD, place_.host.c_str(), &status, AT_SYMLINK_NOFOLLOW);
          result < 0) {
        return result;
      }
    }
    if (S_ISLNK(status.st_mode)) {
      const long result = follow();
      return place_.descriptor >= 0 ? -ENOTDIR : result;
    }
    if (!S_ISDIR(status.st_mode)) {
      return -ENOTDIR;
    }
    const Access access = place_.mount->access;
    if (place_.is_mount_point() || access == Access::read_only || access == Access::pinned) {
      slot_of(hash_).store(hash_, std::memory_order_relaxed);
    }
    return 0;
  }

  long follow() {
    if (const long result = find_host(place_); result < 0 || place_.is_mount_point()) {
      return result;
    }
    const long size = read_link(place_, buffer_.data(), start_);
    if (size == -EINVAL || size == -ENOENT) {
      place_.is_missing = size == -ENOENT;
      return 0;
    }
    if (size < 0) {
      return size;
    }
    const auto length = static_cast<std::size_t>(size);
    if (length == start_ || ++links_ > most_links) {
      return length == start_ ? -ENAMETOOLONG : -ELOOP;
    }
    if (buffer_[0] != '/' && place_.inside.view().starts_with(own_descriptors)) {
      place_.descriptor =
          static_cast<int>(parse_number(after(place_.inside.view(), own_descriptors.size())));
      return 0;
    }
    if (buffer_[0] == '/') {
      place_.inside.clear();
    }
    step_up();
    start_ -= length;
    __builtin_memmove(&buffer_[start_], buffer_.data(), length);
    return 0;
  }

  Place& place_;
  std::array<char, path_limit> buffer_;
  std::size_t start_;
  Last last_;
  std::uint64_t hash_ = hash_of(place_.inside.view());
  int links_ = 0;
};

long copy_out(std::string_view text, char* target, std::size_t size) {
  size = std::min(size, text.size());
  std::copy_n(text.begin(), size, target);
  return static_cast<long>(size);
}

}  // namespace

long resolve(Place& place, long folder_fd, const char* path, Last last) {
  if (path == nullptr) {
    return -EFAULT;
  }
  const std::string_view text(path);
  if (text.empty() || text.size() >= path_limit) {
    return text.empty() ? -ENOENT : -ENAMETOOLONG;
  }
  place.is_missing = false;
  place.descriptor = -1;
  place.inside.clear();
  if (const long result = text.starts_with('/') ? 0 : locate(place, folder_fd); result < 0) {
    return result;
  }
  return Walk(place, text, last).run();
}

long locate(Place& place, long fd) {
  char* path = place.inside.clear().data();
  const int number = static_cast<int>(fd);
  long size = number == AT_FDCWD ? call(SYS_getcwd, path, path_limit) : 0;
  if (size > 0) {
    --size;
  } else {
    // Unlike getcwd, this also names a folder that has been removed, from which ".." still leads.
    if (number == AT_FDCWD) {
      place.host.clear().append("/proc/self/cwd");
    } else {
      place.host.clear().append(own_descriptors).append_number(static_cast<unsigned>(number));
    }
    size = call(SYS_readlinkat, AT_FDCWD, place.host.c_str(), path, path_limit - 1);
    size = size == -ENOENT ? -EBADF : size;
  }
  size = size < 0 ? size : to_inside(path, static_cast<std::size_t>(size), path_limit);
  if (size < 0) {
    return size;
  }
  place.inside.shorten(static_cast<std::size_t>(size));
  return find_host(place);
}

long read_link(const Place& place, char* target, std::size_t size) {
  if (place.is_mount_point()) {
    return -EINVAL;
  }
  if (place.mount->access != Access::own_process) {
    return call(SYS_readlinkat, AT_FDCWD, place.host.c_str(), target, size);
  }
  if (place.inside.view().ends_with("/exe")) {
    return copy_out(process().program.data(), target, size);
  }
  if (place.inside.view().ends_with("/root")) {
    return copy_out("/", target, size);
  }
  Path reported;
  const long length =
      call(SYS_readlinkat, AT_FDCWD, place.host.c_str(), reported.data(), path_limit - 1);
  if (length < 0) {
    return length;
  }
  const std::string_view text = reported.shorten(static_cast<std::size_t>(length)).view();
  if (!text.starts_with('/')) {
    return copy_out(text, target, size);
  }
  const long inside =
      text.ends_with(" (deleted)") ? -ENOENT : to_inside(reported.data(), text.size(), path_limit);
  if (inside <= 0) {
    return copy_out(inside == 0 ? "/" : "file:[unnamed]", target, size);
  }
  return copy_out(reported.shorten(static_cast<std::size_t>(inside)).view(), target, size);
}

}  // namespace kbuild::guest
