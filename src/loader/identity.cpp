#include "loader/identity.hpp"

#include <sys/utsname.h>

namespace kbuild::guest {

void hide_owner(struct stat& status) {
  constexpr unsigned nobody = 65534;
  status.st_uid = status.st_uid == process().layout->user ? own_id : nobody;
  status.st_gid = status.st_gid == process().layout->group ? own_id : nobody;
}

std::optional<long> identity_call(long number, const Arguments& arguments) {
  const auto keeps = [&](std::ptrdiff_t count) {
    return std::all_of(arguments.begin(), arguments.begin() + count, is_own_id) ? 0 : -EPERM;
  };
  switch (number) {
    case SYS_getuid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getegid:
      return own_id;
    case SYS_getgroups:
      return 0;
    case SYS_getresuid:
    case SYS_getresgid:
      for (const long id : {arguments[0], arguments[1], arguments[2]}) {
        *as_pointer<unsigned>(id) = own_id;
      }
      return 0;
    case SYS_setuid:
    case SYS_setgid:
      return keeps(1);
    case SYS_setreuid:
    case SYS_setregid:
      return keeps(2);
    case SYS_setresuid:
    case SYS_setresgid:
      return keeps(3);
    case SYS_uname: {
      const long result = raw_call(number, arguments);
      if (result == 0) {
        auto& name = as_pointer<utsname>(arguments[0])->nodename;
        std::ranges::fill(name, '\0');
        std::ranges::copy("kbuild", name);
      }
      return result;
    }
    default:
      return std::nullopt;
  }
}

}  // namespace kbuild::guest
