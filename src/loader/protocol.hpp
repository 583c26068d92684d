#pragma once

// What the supervisor and the loader agree on. docs/architecture.md describes the two programs.

#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>
#include <string_view>

// The pinned kernel headers are older than these calls.
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef SYS_faccessat2
#define SYS_faccessat2 439
#endif

namespace kbuild::guest {

// Every process of a command holds these descriptors, and cannot close them by accident.
inline constexpr int layout_fd = 249;    // A sealed Layout.
inline constexpr int requests_fd = 250;  // A socket to the supervisor.
inline constexpr int lifeline_fd = 251;  // A pipe that kills its holder if the supervisor dies.

// Where the loader is linked. The filter lets its system calls through by their address.
inline constexpr std::uint32_t loader_start = 0x3000'0000;
inline constexpr std::uint32_t loader_end = 0x3100'0000;

inline constexpr std::size_t path_limit = 4096;

// Only the dynamic linker maps files so. A library without code of its own can still name the
// functions that are to run, and their arguments.
inline constexpr std::uint32_t library_flag = MAP_DENYWRITE;

enum class Access : std::uint8_t {
  read_only,
  pinned,  // Read-only, with programs that no project chose.
  writable,
  device,       // May be written to, but not changed.
  own_process,  // /proc/self, which the supervisor opens on a process's behalf.
};

// Read-only memory that each process maps. Paths have no final slash, so the root is empty.
struct Layout {
  struct Text {
    std::uint32_t start;
    std::uint32_t size;
  };
  struct Mount {
    Text inside;
    Text host;
    Access access;
  };

  std::string_view operator[](Text text) const { return {&bytes[text.start], text.size}; }

  bool patches_libc;  // There is no filter, so libc's own instructions must trap.
  bool pinned_only;   // Nothing confines a program, so only pinned ones may run.
  std::uint32_t user;
  std::uint32_t group;
  Text loader;
  std::uint16_t filter_size;
  std::array<sock_filter, 512> filter;
  std::uint32_t mount_count;
  std::array<Mount, 256> mounts;    // The root comes first.
  std::array<char, 1 << 20> bytes;  // Each text ends with a zero.
};

// What Landlock cannot confine on every kernel, the supervisor checks and does itself.
enum class Service : std::uint8_t {
  signal,
  open_own,
  change_mode,
  set_times,
  rename,
  link,
  lifeline
};

constexpr bool gives_descriptor(Service service) {
  return service == Service::open_own || service == Service::lifeline;
}

// Its paths follow it in one message, each with a final zero. The message carries a socket, on
// which the result comes back as a system call's would.
struct Request {
  Service service;
  std::array<std::int64_t, 4> numbers;
};

// The first variable that the loader gets: this, one character of ExecState, and the program's
// path.
inline constexpr std::string_view exec_variable = "KBUILD_EXEC=";
enum class ExecState : char { first = '1', by_kbuild = 'k', by_compiler = 'c' };

// The loader answers these in the kernel's place. It also sees mmap when that maps code, and close,
// dup2 and dup3 when they name one of the three descriptors.
// clang-format off
inline constexpr std::array translated_calls{
    SYS_access, SYS_chdir, SYS_chmod, SYS_chown, SYS_close_range, SYS_creat, SYS_epoll_pwait,
    SYS_execve, SYS_execveat, SYS_faccessat, SYS_faccessat2, SYS_fchmod, SYS_fchmodat, SYS_fchown,
    SYS_fchownat, SYS_fgetxattr, SYS_flistxattr, SYS_fremovexattr, SYS_fsetxattr, SYS_fstat,
    SYS_futimesat, SYS_getcwd, SYS_getegid, SYS_geteuid, SYS_getgid, SYS_getgroups, SYS_getresgid,
    SYS_getresuid, SYS_getuid, SYS_getxattr, SYS_kill, SYS_lchown, SYS_lgetxattr, SYS_link,
    SYS_linkat, SYS_listxattr, SYS_llistxattr, SYS_lremovexattr, SYS_lsetxattr, SYS_lstat,
    SYS_mkdir, SYS_mkdirat, SYS_mknod, SYS_mknodat, SYS_newfstatat, SYS_open, SYS_openat,
    SYS_openat2, SYS_ppoll, SYS_pselect6, SYS_readlink, SYS_readlinkat, SYS_removexattr,
    SYS_rename, SYS_renameat, SYS_renameat2, SYS_rmdir, SYS_rt_sigaction, SYS_rt_sigprocmask,
    SYS_rt_sigsuspend, SYS_setgid, SYS_setpgid, SYS_setregid, SYS_setresgid, SYS_setresuid,
    SYS_setreuid, SYS_setsid, SYS_setuid, SYS_setxattr, SYS_stat, SYS_statfs, SYS_statx,
    SYS_symlink, SYS_symlinkat, SYS_tgkill, SYS_tkill, SYS_truncate, SYS_uname, SYS_unlink,
    SYS_unlinkat, SYS_utime, SYS_utimensat, SYS_utimes};
// clang-format on

}  // namespace kbuild::guest
