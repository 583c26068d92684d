#include "supervisor/filter.hpp"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstddef>

#include "loader/protocol.hpp"

namespace kbuild::supervisor {
namespace {

using Program = std::vector<sock_filter>;
using Numbers = std::initializer_list<std::uint32_t>;

// These act only on the caller, its children and the descriptors that it holds. Any call that is
// named nowhere here fails as if the kernel lacked it, so a new kernel opens no new way out.
// clang-format off
constexpr Numbers harmless_calls{
    SYS_read, SYS_write, SYS_lseek, SYS_brk, SYS_munmap, SYS_mprotect, SYS_futex,
    SYS_rt_sigreturn, SYS_alarm, SYS_arch_prctl, SYS_capget, SYS_clock_getres, SYS_clock_gettime,
    SYS_clock_nanosleep, SYS_copy_file_range, SYS_dup, SYS_epoll_create, SYS_epoll_create1,
    SYS_epoll_ctl, SYS_epoll_wait, SYS_eventfd, SYS_eventfd2, SYS_exit, SYS_exit_group,
    SYS_fadvise64, SYS_fallocate, SYS_fchdir, SYS_fdatasync, SYS_flock, SYS_fork, SYS_fstatfs,
    SYS_fsync, SYS_ftruncate, SYS_getcpu, SYS_getdents, SYS_getdents64, SYS_getitimer,
    SYS_getpeername, SYS_getpgid, SYS_getpgrp, SYS_getpid, SYS_getppid, SYS_getpriority,
    SYS_getrandom, SYS_getrlimit, SYS_getrusage, SYS_getsid, SYS_getsockname, SYS_getsockopt,
    SYS_gettid, SYS_gettimeofday, SYS_madvise, SYS_membarrier, SYS_memfd_create, SYS_mincore,
    SYS_mlock, SYS_mremap, SYS_msync, SYS_munlock, SYS_nanosleep, SYS_pause, SYS_personality,
    SYS_pipe, SYS_pipe2, SYS_poll, SYS_prctl, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_pwrite64,
    SYS_pwritev, SYS_pwritev2, SYS_readahead, SYS_readv, SYS_recvfrom, SYS_recvmsg,
    SYS_restart_syscall, SYS_rt_sigpending, SYS_rt_sigtimedwait, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler,
    SYS_sched_yield, SYS_select, SYS_sendfile, SYS_sendmsg, SYS_sendto, SYS_set_robust_list,
    SYS_set_tid_address, SYS_setitimer, SYS_setrlimit, SYS_setsockopt,
    SYS_shutdown, SYS_sigaltstack, SYS_signalfd, SYS_signalfd4, SYS_splice, SYS_sync_file_range,
    SYS_sysinfo, SYS_tee, SYS_time, SYS_timer_create, SYS_timer_delete, SYS_timer_getoverrun,
    SYS_timer_gettime, SYS_timer_settime, SYS_timerfd_create, SYS_timerfd_gettime,
    SYS_timerfd_settime, SYS_times, SYS_umask, SYS_vfork, SYS_wait4, SYS_waitid, SYS_writev};
// clang-format on

// The loader makes these for the program. The program could jump into the loader and make them
// itself, so each must be harmless or confined by Landlock.
// clang-format off
constexpr Numbers loader_calls{
    SYS_newfstatat, SYS_readlinkat, SYS_chdir, SYS_close, SYS_dup2, SYS_dup3, SYS_epoll_pwait,
    SYS_execve, SYS_faccessat, SYS_fstat, SYS_getcwd, SYS_mkdirat, SYS_mknodat, SYS_mmap,
    SYS_ppoll, SYS_pselect6, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigsuspend, SYS_setpgid,
    SYS_setsid, SYS_statfs, SYS_symlinkat, SYS_uname, SYS_unlinkat};
// clang-format on

constexpr Numbers harmless_ioctls{TCGETS,    TCSETS,   TCSETSW,    TCSETSF,    TCSBRK,
                                  TCXONC,    TCFLSH,   TIOCGWINSZ, TIOCSWINSZ, TIOCGPGRP,
                                  TIOCSPGRP, FIONREAD, FIONBIO,    FIOCLEX,    FIONCLEX};

constexpr std::uint32_t new_namespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS |
                                         CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
constexpr std::uint32_t socket_type_bits = 0xf;

Program operator+(Program first, const Program& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Program statement(int code, std::size_t value) {
  return {{.code = static_cast<std::uint16_t>(code), .k = static_cast<std::uint32_t>(value)}};
}
Program load(std::size_t offset) { return statement(BPF_LD | BPF_W | BPF_ABS, offset); }
Program argument(std::size_t index) { return load(offsetof(seccomp_data, args) + (8 * index)); }
Program masked(std::uint32_t bits) { return statement(BPF_ALU | BPF_AND | BPF_K, bits); }
Program allow() { return statement(BPF_RET, SECCOMP_RET_ALLOW); }
Program trap() { return statement(BPF_RET, SECCOMP_RET_TRAP); }
Program refuse(std::uint32_t error) { return statement(BPF_RET, SECCOMP_RET_ERRNO | error); }

// Runs `then` if the loaded value is one of `values`.
template <typename Values = Numbers>
Program when(const Values& values, const Program& then) {
  Program program;
  auto left = static_cast<std::uint8_t>(values.size());
  for (const auto value : values) {
    --left;
    program.push_back({.code = BPF_JMP | BPF_JEQ | BPF_K,
                       .jt = left,
                       .jf = static_cast<std::uint8_t>(left == 0 ? then.size() : 0),
                       .k = static_cast<std::uint32_t>(value)});
  }
  return program + then;
}

Program only_with(std::size_t index, Numbers values, std::uint32_t error) {
  return argument(index) + when(values, allow()) + refuse(error);
}

Program calls_with_conditions() {
  // A datagram socket could send to any address, even as one of a pair.
  const Program connected_only = argument(1) + masked(socket_type_bits) +
                                 when({SOCK_STREAM, SOCK_SEQPACKET}, allow()) + refuse(EACCES);
  // The kernel signals a file's owner. With O_ASYNC, a terminal's is its group in the foreground.
  const Program without_signals =
      argument(1) + when({F_SETOWN, F_SETOWN_EX}, refuse(EPERM)) +
      when({F_SETFL}, argument(2) + masked(O_ASYNC) + when({O_ASYNC}, refuse(EPERM))) + allow();
  return when({SYS_socket}, refuse(EACCES)) +
         when({SYS_socketpair}, argument(0) + when({AF_UNIX}, connected_only) + refuse(EACCES)) +
         when({SYS_clone},
              argument(0) + masked(new_namespaces) + when({0}, allow()) + refuse(EPERM)) +
         when({SYS_ioctl}, only_with(1, harmless_ioctls, ENOTTY)) +
         when({SYS_fcntl}, without_signals) +
         when({SYS_prlimit64, SYS_sched_setaffinity}, only_with(0, {0}, EPERM)) +
         when({SYS_setpriority}, argument(0) + when({0}, only_with(1, {0}, EPERM)) + refuse(EPERM));
}

Program calls_from_loader() {
  // Before its third version, Landlock lets a file be emptied by opening it for reading. No
  // version checks an opening for neither reading nor writing, which allows locks and ioctls.
  const Program open = argument(2) + masked(O_ACCMODE | O_TRUNC) +
                       when({O_RDONLY | O_TRUNC, O_ACCMODE, O_ACCMODE | O_TRUNC}, refuse(EACCES)) +
                       allow();
  const std::size_t address = offsetof(seccomp_data, instruction_pointer);
  const Program listed = load(offsetof(seccomp_data, nr)) + when({SYS_openat}, open) +
                         when(loader_calls, allow()) + refuse(EPERM);
  const Program in_loader = load(address) + masked(~(guest::loader_end - guest::loader_start - 1)) +
                            when({guest::loader_start}, listed);
  return load(address + 4) + when({0}, in_loader);
}

}  // namespace

Program filter_for(bool pinned_only) {
  const Program number = load(offsetof(seccomp_data, nr));
  const Numbers reserved{guest::layout_fd, guest::requests_fd, guest::lifeline_fd};
  const Program unless_reserved = when(reserved, trap()) + allow();
  const Program maps = pinned_only ? argument(2) + masked(PROT_EXEC) + when({PROT_EXEC}, trap()) +
                                         argument(3) + masked(guest::library_flag) +
                                         when({guest::library_flag}, trap())
                                   : Program();
  return load(offsetof(seccomp_data, arch)) +
         when({AUDIT_ARCH_X86_64}, statement(BPF_JMP | BPF_JA, 1)) + refuse(ENOSYS) + number +
         when(harmless_calls, allow()) + calls_with_conditions() + calls_from_loader() + number +
         when({SYS_close}, argument(0) + unless_reserved) +
         when({SYS_dup2, SYS_dup3}, argument(1) + unless_reserved) +
         when({SYS_mmap}, maps + allow()) + when(guest::translated_calls, trap()) + refuse(ENOSYS);
}

}  // namespace kbuild::supervisor
