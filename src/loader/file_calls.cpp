#include "loader/file_calls.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <unistd.h>
#include <utime.h>

#include "loader/identity.hpp"
#include "loader/paths.hpp"
#include "loader/pinned.hpp"
#include "loader/requests.hpp"

namespace kbuild::guest {
namespace {

// A file as the calls that end in "at" name it. With AT_EMPTY_PATH, it may be the descriptor
// itself.
struct Name {
  long folder;
  long path;
  long flags = 0;

  bool is_descriptor() const {
    return (flags & AT_EMPTY_PATH) != 0 && (path == 0 || *as_pointer<char>(path) == '\0');
  }
};

Name here(long path, long flags = 0) { return {.folder = AT_FDCWD, .path = path, .flags = flags}; }
Name at(long folder, long path, long flags = 0) {
  return {.folder = folder, .path = path, .flags = flags};
}
Name held(long fd) { return {.folder = fd, .path = 0, .flags = AT_EMPTY_PATH}; }

// Not inlined, so that one call's paths take the stack at a time: posix_spawn gives a child 32 kB.
template <typename Action>
[[gnu::noinline]] long with_place(const Name& name, Last last, const Action& action) {
  Place place;
  const long result = name.is_descriptor()
                          ? locate(place, name.folder)
                          : resolve(place, name.folder, as_pointer<char>(name.path), last);
  return result < 0 ? result : action(place);
}

template <typename Action>
long with_file(const Name& name, const Action& action) {
  return with_place(name, (name.flags & AT_SYMLINK_NOFOLLOW) != 0 ? Last::keep : Last::follow,
                    [&](Place& place) { return place.is_missing ? -ENOENT : action(place); });
}

bool exists(const Place& place) {
  struct stat status{};
  return call(SYS_newfstatat, AT_FDCWD, place.host.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
}

long open_place(const Place& place, long flags, long mode) {
  const long on_exec = (flags & O_CLOEXEC) != 0 ? FD_CLOEXEC : 0;
  if (place.is_missing && (flags & O_CREAT) == 0) {
    return -ENOENT;
  }
  const bool writes = (flags & O_PATH) == 0 && (flags & (O_ACCMODE | O_TRUNC)) != 0;
  if (place.descriptor >= 0) {
    // A reader expects to begin at the start. But Landlock lets no file of the host be opened anew.
    const long fd = writes ? -1 : call(SYS_openat, AT_FDCWD, place.host.c_str(), flags, mode);
    return fd >= 0 ? fd
                   : call(SYS_fcntl, place.descriptor, on_exec != 0 ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
  }
  if (!place.is_writable() && place.mount->access != Access::device) {
    if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) {
      return exists(place) ? -EEXIST : -EROFS;
    }
    if (writes || place.is_missing) {
      return -EROFS;
    }
    flags &= ~O_CREAT;
  }
  if (place.mount->access != Access::own_process) {
    return call(SYS_openat, AT_FDCWD, place.host.c_str(), flags, mode);
  }
  const long fd = ask_supervisor({.service = Service::open_own}, place.host.c_str());
  if (fd >= 0) {
    call(SYS_fcntl, fd, F_SETFD, on_exec);
  }
  return fd;
}

long open_file(const Name& name, long flags, long mode) {
  const bool keeps =
      (flags & O_NOFOLLOW) != 0 || (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  return with_place(name, keeps ? Last::keep : Last::follow, [&](const Place& place) {
    const long result = require_pinned_if_module(as_pointer<char>(name.path), place);
    return result < 0 ? result : open_place(place, flags, mode);
  });
}

long truncate_file(const Name& name, long size) {
  const long fd = open_file(name, O_WRONLY | O_CLOEXEC | O_NONBLOCK, 0);
  if (fd < 0) {
    return fd;
  }
  const long result = call(SYS_ftruncate, fd, size);
  call(SYS_close, fd);
  return result;
}

long status_of(const Name& name, long status) {
  const long result = name.is_descriptor()
                          ? call(SYS_newfstatat, name.folder, "", status, AT_EMPTY_PATH)
                          : with_file(name, [&](const Place& place) {
                              const bool follows = place.descriptor >= 0 || place.is_mount_point();
                              return call(SYS_newfstatat, AT_FDCWD, place.host.c_str(), status,
                                          follows ? 0 : AT_SYMLINK_NOFOLLOW);
                            });
  if (result == 0) {
    hide_owner(*as_pointer<struct stat>(status));
  }
  return result;
}

long file_system_of(const Name& name, long status) {
  return with_file(name, [&](const Place& place) {
    const long result = call(SYS_statfs, place.host.c_str(), status);
    // glibc keeps its semaphores there only if it takes the folder for memory.
    if (result == 0 && place.inside.view() == "/dev/shm") {
      as_pointer<struct statfs>(status)->f_type = TMPFS_MAGIC;
    }
    return result;
  });
}

long check_access(const Name& name, long mode) {
  return with_file(name, [&](const Place& place) {
    const bool is_fixed =
        !place.is_writable() && place.mount->access != Access::device && place.descriptor < 0;
    return (mode & W_OK) != 0 && is_fixed ? -EROFS
                                          : call(SYS_faccessat, AT_FDCWD, place.host.c_str(), mode);
  });
}

long link_target(const Name& name, long target, long size) {
  return with_place(name, Last::keep, [&](const Place& place) {
    return read_link(place, as_pointer<char>(target), static_cast<unsigned>(size));
  });
}

long current_folder(long target, long room) {
  return with_file(held(AT_FDCWD), [&](Place& place) -> long {
    const std::string_view path = place.inside.view().empty() ? "/" : place.inside.view();
    if (path.ends_with(" (deleted)") && !exists(place)) {
      return -ENOENT;
    }
    if (path.size() >= static_cast<std::size_t>(room)) {
      return -ERANGE;
    }
    *std::ranges::copy(path, as_pointer<char>(target)).out = '\0';
    return static_cast<long>(path.size()) + 1;
  });
}

template <typename Action>
long create(const Name& name, const Action& action) {
  return with_place(name, Last::entry, [&](const Place& place) -> long {
    if (!place.is_writable() || place.is_mount_point()) {
      return exists(place) ? -EEXIST : -EROFS;
    }
    return action(place);
  });
}

long make_folder(const Name& name, long mode) {
  return create(name, [&](const Place& place) {
    return call(SYS_mkdirat, AT_FDCWD, place.host.c_str(), mode);
  });
}

long make_node(const Name& name, long mode) {
  return create(name, [&](const Place& place) {
    return call(SYS_mknodat, AT_FDCWD, place.host.c_str(), mode, 0);
  });
}

long make_symlink(long target, const Name& name) {
  return create(name, [&](const Place& place) {
    return may_make_links() ? call(SYS_symlinkat, target, AT_FDCWD, place.host.c_str()) : -EPERM;
  });
}

long require_movable(const Place& place) {
  if (!place.is_writable()) {
    return -EROFS;
  }
  return place.is_mount_point() ? -EBUSY : 0;
}

long remove_entry(const Name& name, long flags) {
  return with_place(name, Last::entry, [&](const Place& place) {
    const long result = require_movable(place);
    return result < 0 ? result : call(SYS_unlinkat, AT_FDCWD, place.host.c_str(), flags);
  });
}

long rename_or_link(Service service, const Name& from, const Name& to, long flags) {
  const bool follows = service == Service::link && (flags & AT_SYMLINK_FOLLOW) != 0;
  return with_place(from, follows ? Last::follow : Last::entry, [&](const Place& source) {
    return with_place(to, Last::entry, [&](const Place& target) -> long {
      if (source.mount != target.mount) {
        return -EXDEV;
      }
      const long result = std::min(require_movable(source), require_movable(target));
      return result < 0 ? result
                        : ask_supervisor({.service = service, .numbers = {flags}},
                                         source.host.c_str(), target.host.c_str());
    });
  });
}

long change_metadata(const Name& name, const Request& request) {
  return with_file(name, [&](Place& place) {
    // An open file may have lost its name.
    if (name.is_descriptor() && static_cast<int>(name.folder) != AT_FDCWD) {
      place.host.clear().append("/proc/self/fd/").append_number(static_cast<unsigned>(name.folder));
    }
    return place.is_writable() ? ask_supervisor(request, place.host.c_str()) : -EROFS;
  });
}

long change_mode(const Name& name, long mode) {
  return change_metadata(name, {.service = Service::change_mode, .numbers = {mode}});
}

// `times` has a second and a fraction for each of the two times. Null means now.
long set_times(const Name& name, const long* times, long nanoseconds_each) {
  Request request{.service = Service::set_times, .numbers = {0, UTIME_NOW, 0, UTIME_NOW}};
  if (times != nullptr) {
    request.numbers = {times[0], times[1] * nanoseconds_each, times[2],
                       times[3] * nanoseconds_each};
  }
  return change_metadata(name.path == 0 ? held(name.folder) : name, request);
}

long set_seconds(const Name& name, const utimbuf* given) {
  if (given == nullptr) {
    return set_times(name, nullptr, 0);
  }
  return set_times(name, std::array{given->actime, 0L, given->modtime, 0L}.data(), 0);
}

// The sandbox has one user, so there is nothing to change.
long change_owner(const Name& name, long user, long group) {
  return with_file(name, [&](const Place& place) {
    if (!place.is_writable() || !exists(place)) {
      return place.is_writable() ? -ENOENT : -EROFS;
    }
    return is_own_id(user) && is_own_id(group) ? 0 : -EINVAL;
  });
}

}  // namespace

std::optional<long> file_call(long number, const Arguments& arguments) {
  const auto [a, b, c, d, e, unused] = arguments;
  switch (number) {
    case SYS_open:
      return open_file(here(a), b, c);
    case SYS_openat:
      return open_file(at(a, b), c, d);
    case SYS_creat:
      return open_file(here(a), O_CREAT | O_WRONLY | O_TRUNC, b);
    case SYS_truncate:
      return truncate_file(here(a), b);
    case SYS_stat:
      return status_of(here(a), b);
    case SYS_lstat:
      return status_of(here(a, AT_SYMLINK_NOFOLLOW), b);
    case SYS_fstat:
      return status_of(held(a), b);
    case SYS_newfstatat:
      return status_of(at(a, b, d), c);
    case SYS_statfs:
      return file_system_of(here(a), b);
    case SYS_access:
      return check_access(here(a), b);
    case SYS_faccessat:
      return check_access(at(a, b), c);
    case SYS_readlink:
      return link_target(here(a), b, c);
    case SYS_readlinkat:
      return link_target(at(a, b), c, d);
    case SYS_getcwd:
      return current_folder(a, b);
    case SYS_chdir:
      return with_file(here(a),
                       [](const Place& place) { return call(SYS_chdir, place.host.c_str()); });
    case SYS_mkdir:
      return make_folder(here(a), b);
    case SYS_mkdirat:
      return make_folder(at(a, b), c);
    case SYS_mknod:
      return make_node(here(a), b);
    case SYS_mknodat:
      return make_node(at(a, b), c);
    case SYS_symlink:
      return make_symlink(a, here(b));
    case SYS_symlinkat:
      return make_symlink(a, at(b, c));
    case SYS_unlink:
      return remove_entry(here(a), 0);
    case SYS_rmdir:
      return remove_entry(here(a), AT_REMOVEDIR);
    case SYS_unlinkat:
      return remove_entry(at(a, b), c);
    case SYS_rename:
      return rename_or_link(Service::rename, here(a), here(b), 0);
    case SYS_renameat:
      return rename_or_link(Service::rename, at(a, b), at(c, d), 0);
    case SYS_renameat2:
      return rename_or_link(Service::rename, at(a, b), at(c, d), e);
    case SYS_link:
      return rename_or_link(Service::link, here(a), here(b), 0);
    case SYS_linkat:
      return rename_or_link(Service::link, at(a, b), at(c, d), e);
    case SYS_chmod:
      return change_mode(here(a), b);
    case SYS_fchmod:
      return change_mode(held(a), b);
    case SYS_fchmodat:
      return change_mode(at(a, b), c);
    case SYS_chown:
      return change_owner(here(a), b, c);
    case SYS_lchown:
      return change_owner(here(a, AT_SYMLINK_NOFOLLOW), b, c);
    case SYS_fchown:
      return change_owner(held(a), b, c);
    case SYS_fchownat:
      return change_owner(at(a, b, e), c, d);
    case SYS_utime:
      return set_seconds(here(a), as_pointer<utimbuf>(b));
    case SYS_utimes:
      return set_times(here(a), as_pointer<long>(b), 1000);
    case SYS_futimesat:
      return set_times(at(a, b), as_pointer<long>(c), 1000);
    case SYS_utimensat:
      return set_times(at(a, b, d), as_pointer<long>(c), 1);
    // libc answers these through the older calls above.
    case SYS_statx:
    case SYS_openat2:
    case SYS_faccessat2:
      return -ENOSYS;
    default:
      if (number >= SYS_setxattr && number <= SYS_fremovexattr) {
        return -EOPNOTSUPP;
      }
      return std::nullopt;
  }
}

}  // namespace kbuild::guest
