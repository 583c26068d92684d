#include "loader/code.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <span>
#include <utility>

#include "loader/pinned.hpp"

namespace kbuild::guest {
namespace {

constexpr unsigned char syscall_opcode = 0x05;
constexpr unsigned char move_to_eax = 0xb8;
constexpr unsigned char move_to_ecx = 0xb9;
constexpr unsigned char end_of_move_to_rax = 0xc0;
constexpr std::size_t longest_approach = 160;

bool makes_system_calls(std::string_view path) {
  const std::string_view name = after(path, path.rfind('/') + 1);
  return std::string_view(path.begin(), name.begin()).ends_with("/sysroot/lib64/") &&
         (name.starts_with("ld-") || name.starts_with("libc-") || name.starts_with("libc.") ||
          name.starts_with("libpthread"));
}

bool must_trap(std::uint32_t number) {
  return number == SYS_mmap || number == SYS_close || number == SYS_dup2 || number == SYS_dup3 ||
         std::ranges::any_of(translated_calls,
                             [&](int own) { return std::cmp_equal(own, number); });
}

// glibc loads a call's number into eax or ecx, and the next `syscall` makes it. The function
// syscall() takes any number. A test holds the outcome against a disassembler's.
void patch(std::span<unsigned char> code) {
  constexpr std::array<unsigned char, 5> end_of_any_call{0x4c, 0x8b, 0x4c, 0x24, 0x08};
  for (std::size_t at = end_of_any_call.size(); at + 1 < code.size(); ++at) {
    if (code[at] != syscall_prefix || code[at + 1] != syscall_opcode) {
      continue;
    }
    const auto number_at = [&](std::size_t back) {
      std::uint32_t number = 0;
      __builtin_memcpy(&number, &code[at - back + 1], sizeof number);
      return number;
    };
    // A trap cannot stand in for clone, vfork or the return from a signal. Each is loaded last.
    const bool is_loaded_last = code[at - 5] == move_to_eax || code[at - 5] == end_of_move_to_rax;
    bool traps = is_loaded_last ? must_trap(number_at(5))
                                : std::ranges::equal(code.subspan(at - 5, 5), end_of_any_call);
    for (std::size_t back = 6; !is_loaded_last && !traps && back <= std::min(at, longest_approach);
         ++back) {
      traps = (code[at - back] == move_to_eax || code[at - back] == move_to_ecx) &&
              must_trap(number_at(back));
    }
    if (traps) {
      code[at + 1] = patched_opcode;
    }
  }
}

}  // namespace

long map_memory(const Arguments& arguments) {
  const auto [wanted, size, protection, flags, fd, offset] = arguments;
  const Layout& layout = *process().layout;
  const bool is_code = (protection & PROT_EXEC) != 0;
  const bool is_checked = layout.pinned_only && (is_code || (flags & library_flag) != 0);
  const bool may_need_patch = layout.patches_libc && is_code;
  if ((flags & MAP_ANONYMOUS) != 0 || !(is_checked || may_need_patch)) {
    return raw_call(SYS_mmap, arguments);
  }
  Place place;
  const bool is_known = locate(place, fd) == 0;
  if (is_checked && (!is_known || require_pinned(place) < 0)) {
    return -EACCES;
  }
  if (!may_need_patch || !is_known || !makes_system_calls(place.inside.view())) {
    return raw_call(SYS_mmap, arguments);
  }
  struct stat status{};
  call(SYS_fstat, fd, &status);
  const long address = call(SYS_mmap, wanted, size, PROT_READ | PROT_WRITE, flags, fd, offset);
  if (address < 0) {
    return address;
  }
  patch({as_pointer<unsigned char>(address),
         static_cast<std::size_t>(std::clamp(status.st_size - offset, 0L, size))});
  const long result = call(SYS_mprotect, address, size, protection);
  return result < 0 ? result : address;
}

}  // namespace kbuild::guest
