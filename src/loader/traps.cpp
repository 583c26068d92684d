#include "loader/traps.hpp"

#include <ucontext.h>

#include <csignal>
#include <utility>

#include "loader/code.hpp"
#include "loader/exec.hpp"
#include "loader/file_calls.hpp"
#include "loader/identity.hpp"
#include "loader/requests.hpp"

extern "C" void return_from_signal();
asm(".text\n"
    "return_from_signal:\n"
    "  mov $15, %rax\n"
    "  syscall\n");

namespace kbuild::guest {
namespace {

using Mask = std::uint64_t;

// The kernel's, which differs from libc's.
struct SignalAction {
  SignalHandler handler = nullptr;
  unsigned long flags = 0;
  void (*restorer)() = nullptr;
  Mask mask = 0;
};

constexpr unsigned long has_restorer = 0x04000000;
constexpr int sent_by_filter = 1;
constexpr unsigned first_libc_signal = 32;

int trap_signal() { return process().layout->patches_libc ? SIGILL : SIGSYS; }
Mask trap_bit() { return Mask{1} << (trap_signal() - 1); }

// A trap while its signal is blocked kills the process, so no mask may hold that signal.
long open_to_traps(long given, Mask& copy) {
  if (given == 0) {
    return 0;
  }
  copy = *as_pointer<Mask>(given) & ~trap_bit();
  return as_word(&copy);
}

// glibc cancels threads and spreads setuid with two signals of its own. It ignores those that come
// from another process, as all do here.
void on_libc_signal(int signal, siginfo_t* info, void* context) {
  info->si_pid = static_cast<pid_t>(call(SYS_getpid));
  process().libc_handlers[static_cast<unsigned>(signal) - first_libc_signal](signal, info, context);
}

long set_action(Arguments arguments) {
  SignalAction action;
  if (static_cast<int>(arguments[0]) == trap_signal()) {
    if (arguments[2] != 0) {
      *as_pointer<SignalAction>(arguments[2]) = action;
    }
    return 0;
  }
  if (arguments[1] != 0) {
    action = *as_pointer<SignalAction>(arguments[1]);
    action.mask &= ~trap_bit();
    const unsigned index = static_cast<unsigned>(arguments[0]) - first_libc_signal;
    if (index < process().libc_handlers.size() && as_word(action.handler) > as_word(SIG_IGN)) {
      process().libc_handlers[index] = std::exchange(action.handler, on_libc_signal);
    }
    arguments[1] = as_word(&action);
  }
  return raw_call(SYS_rt_sigaction, arguments);
}

long send_signal(long target, long thread, long signal) {
  return ask_supervisor({.service = Service::signal,
                         .numbers = {static_cast<int>(target), static_cast<int>(thread), signal}});
}

std::optional<long> signal_call(long number, Arguments arguments, ucontext_t& context) {
  Mask mask = 0;
  const auto with_mask_at = [&](std::size_t index) {
    arguments[index] = open_to_traps(arguments[index], mask);
    return raw_call(number, arguments);
  };
  switch (number) {
    case SYS_rt_sigaction:
      return set_action(arguments);
    case SYS_rt_sigprocmask: {
      const long result = with_mask_at(1);
      // The return from this handler sets the mask that the context holds.
      call(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &context.uc_sigmask, sizeof mask);
      return result;
    }
    case SYS_rt_sigsuspend:
      return with_mask_at(0);
    case SYS_ppoll:
      return with_mask_at(3);
    case SYS_epoll_pwait:
      return with_mask_at(4);
    case SYS_pselect6: {
      const long given = arguments[5] == 0 ? 0 : *as_pointer<long>(arguments[5]);
      const std::array<long, 2> sized{open_to_traps(given, mask), sizeof mask};
      arguments[5] = as_word(sized.data());
      return raw_call(number, arguments);
    }
    case SYS_kill:
      return send_signal(arguments[0], 0, arguments[1]);
    case SYS_tkill:
      return send_signal(call(SYS_getpid), arguments[0], arguments[1]);
    case SYS_tgkill:
      return send_signal(arguments[0], arguments[1], arguments[2]);
    default:
      return std::nullopt;
  }
}

bool is_reserved(long fd) {
  return static_cast<int>(fd) >= layout_fd && static_cast<int>(fd) <= lifeline_fd;
}

long answer(long number, const Arguments& arguments, ucontext_t& context) {
  if (const auto result = file_call(number, arguments)) {
    return *result;
  }
  if (const auto result = signal_call(number, arguments, context)) {
    return *result;
  }
  if (const auto result = identity_call(number, arguments)) {
    return *result;
  }
  switch (number) {
    case SYS_execve:
      return execute(as_pointer<char>(arguments[0]), as_pointer<char*>(arguments[1]),
                     as_pointer<char*>(arguments[2]));
    case SYS_mmap:
      return map_memory(arguments);
    case SYS_close:
      return is_reserved(arguments[0]) ? -EBADF : raw_call(number, arguments);
    case SYS_dup2:
    case SYS_dup3:
      return is_reserved(arguments[1]) ? -EBADF : raw_call(number, arguments);
    case SYS_setpgid:
    case SYS_setsid: {
      const long result = raw_call(number, arguments);
      renew_lifeline();
      return result;
    }
    case SYS_execveat:
    case SYS_close_range:
      return -ENOSYS;
    default:
      return raw_call(number, arguments);
  }
}

// Leaves the context behind the instruction, where the filter leaves it.
bool is_trapped_call(const siginfo_t& info, greg_t& position) {
  if (!process().layout->patches_libc) {
    return info.si_code == sent_by_filter;
  }
  const auto* code = as_pointer<unsigned char>(position);
  const bool is_patched =
      info.si_code > 0 && code[0] == syscall_prefix && code[1] == patched_opcode;
  position += is_patched ? 2 : 0;
  return is_patched;
}

void on_trap(int signal, siginfo_t* info, void* raw_context) {
  auto& context = *static_cast<ucontext_t*>(raw_context);
  auto& registers = context.uc_mcontext.gregs;
  if (!is_trapped_call(*info, registers[REG_RIP])) {
    const SignalAction by_default;
    call(SYS_rt_sigaction, signal, &by_default, nullptr, sizeof(Mask));
    send_signal(call(SYS_getpid), call(SYS_gettid), signal);
    return;
  }
  registers[REG_RAX] =
      answer(process().layout->patches_libc ? registers[REG_RAX] : info->si_syscall,
             {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX], registers[REG_R10],
              registers[REG_R8], registers[REG_R9]},
             context);
}

}  // namespace

void handle_traps() {
  // The program's own handlers may interrupt this one, and make calls of their own.
  const SignalAction action{.handler = on_trap,
                            .flags = SA_SIGINFO | SA_NODEFER | has_restorer,
                            .restorer = return_from_signal};
  const Mask mask = trap_bit();
  call(SYS_rt_sigaction, trap_signal(), &action, nullptr, sizeof mask);
  call(SYS_rt_sigprocmask, SIG_UNBLOCK, &mask, nullptr, sizeof mask);
}

}  // namespace kbuild::guest
