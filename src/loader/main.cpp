// The kernel starts this program in place of each one in the sandbox. It loads that one into its
// own process, and stays there to translate its paths.

#include <elf.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "loader/elf_image.hpp"
#include "loader/exec.hpp"
#include "loader/pinned.hpp"
#include "loader/requests.hpp"
#include "loader/traps.hpp"

// The program gets the stack as the kernel made it, and no exit handler.
asm(".text\n"
    ".globl _start\n"
    "_start:\n"
    "  mov %rsp, %rdi\n"
    "  call load_program\n"
    "  xor %edx, %edx\n"
    "  jmp *%rax\n");

namespace kbuild::guest {
namespace {

// Only the loader can start a program under the filter, so it is the loader that installs it.
void install_filter(const Layout& layout) {
  const sock_fprog filter{.len = layout.filter_size,
                          .filter = const_cast<sock_filter*>(layout.filter.data())};
  // Without the flag, kernels before 5.16 slow a filtered process down. gVisor does not know it.
  if (call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter) < 0 &&
      call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) < 0) {
    fail({"kbuild: this host allows no seccomp filter"});
  }
}

// Searches PATH, as the other runners do, and fails in their words.
[[noreturn]] void start_command(char** argv, char** environment) {
  const std::string_view name = argv[0];
  const bool is_path = std::ranges::find(name, '/') != name.end();
  std::string_view folders;
  for (char** variable = environment; *variable != nullptr && !is_path; ++variable) {
    folders = std::string_view(*variable).starts_with("PATH=") ? after(*variable, 5) : folders;
  }
  long result = is_path ? execute(argv[0], argv, environment) : -ENOENT;
  while (!folders.empty() && result == -ENOENT) {
    const std::string_view folder(folders.begin(), std::ranges::find(folders, ':'));
    folders.remove_prefix(std::min(folder.size() + 1, folders.size()));
    result = execute(Path().append(folder).append("/").append(name).c_str(), argv, environment);
  }
  fail({"kbuild: execvp ", name, ": ",
        result == -ENOENT ? "No such file or directory" : "it cannot be executed"});
}

void describe(Elf64_auxv_t* entry, const ElfImage& program, long interpreter_base) {
  for (; entry->a_type != AT_NULL; ++entry) {
    for (const auto& [type, value] : {std::pair<Elf64_Xword, long>{AT_PHDR, program.headers},
                                      {AT_PHNUM, program.header_count},
                                      {AT_ENTRY, program.entry},
                                      {AT_BASE, interpreter_base},
                                      {AT_EXECFN, as_word(process().program.data())}}) {
      if (entry->a_type == type) {
        entry->a_un.a_val = static_cast<Elf64_Xword>(value);
      }
    }
  }
}

// Takes the first variable off the stack, and returns the auxiliary vector that follows the rest.
Elf64_auxv_t* drop_first_variable(char** environment) {
  char** end = environment;
  while (*end != nullptr) {
    ++end;
  }
  char** auxiliary = end + 1;
  while (*auxiliary != nullptr) {
    auxiliary += 2;
  }
  std::copy(environment + 1, auxiliary + 2, environment);
  return reinterpret_cast<Elf64_auxv_t*>(end);
}

}  // namespace

extern "C" long load_program(long* stack) {
  char** argv = reinterpret_cast<char**>(stack + 1);
  char** environment = argv + *stack + 1;
  const std::string_view variable = *environment == nullptr ? "" : *environment;
  const long layout = call(SYS_mmap, 0, sizeof(Layout), PROT_READ, MAP_PRIVATE, layout_fd, 0);
  if (layout < 0 || !variable.starts_with(exec_variable)) {
    fail({"kbuild-loader is a part of kbuild's sandbox, and cannot run by itself"});
  }
  Process& self = process();
  self.layout = as_pointer<Layout>(layout);
  self.state = static_cast<ExecState>(variable[exec_variable.size()]);
  handle_traps();
  if (self.state == ExecState::first) {
    if (!self.layout->patches_libc) {
      install_filter(*self.layout);
    }
    start_command(argv, environment + 1);
  }

  renew_lifeline();
  const std::string_view path = after(variable, exec_variable.size() + 1);
  std::ranges::copy(path, self.program.data());
  self.state = is_base_program(path) ? self.state : ExecState::by_compiler;
  call(SYS_prctl, PR_SET_NAME, &self.program[path.rfind('/') + 1]);
  const ElfImage program = load_elf(self.program.data());
  const ElfImage interpreter =
      program.interpreter != nullptr ? load_elf(program.interpreter) : ElfImage{};
  describe(drop_first_variable(environment), program, interpreter.base);
  return program.interpreter != nullptr ? interpreter.entry : program.entry;
}

}  // namespace kbuild::guest
