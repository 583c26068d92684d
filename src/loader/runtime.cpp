#include "loader/runtime.hpp"

#include <unistd.h>

namespace kbuild::guest {

long raw_call(long number, const Arguments& arguments) {
  asm volatile("mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "rm"(arguments[3]),
                 "rm"(arguments[4]), "rm"(arguments[5])
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  return number;
}

void print_line(std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    call(SYS_write, STDERR_FILENO, part.data(), part.size());
  }
  call(SYS_write, STDERR_FILENO, "\n", 1);
}

void fail(std::initializer_list<std::string_view> parts) {
  print_line(parts);
  call(SYS_exit_group, 127);
  __builtin_unreachable();
}

Process& process() {
  static Process state;
  return state;
}

}  // namespace kbuild::guest

// The compiler and the standard headers count on these.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

void* memcpy(void* to, const void* from, std::size_t size) noexcept {
  auto* target = static_cast<char*>(to);
  const auto* source = static_cast<const char*>(from);
  std::size_t done = 0;
  for (; done + 8 <= size; done += 8) {
    std::uint64_t word = 0;
    __builtin_memcpy(&word, source + done, 8);
    __builtin_memcpy(target + done, &word, 8);
  }
  for (; done < size; ++done) {
    target[done] = source[done];
  }
  return to;
}

void* memmove(void* to, const void* from, std::size_t size) noexcept {
  auto* target = static_cast<char*>(to);
  const auto* source = static_cast<const char*>(from);
  if (target <= source || target >= source + size) {
    return memcpy(to, from, size);
  }
  while (size-- > 0) {
    target[size] = source[size];
  }
  return to;
}

void* memset(void* to, int value, std::size_t size) noexcept {
  void* position = to;
  asm volatile("rep stosb" : "+D"(position), "+c"(size) : "a"(value) : "memory");
  return to;
}

int memcmp(const void* left, const void* right, std::size_t size) noexcept {
  const auto* a = static_cast<const unsigned char*>(left);
  const auto* b = static_cast<const unsigned char*>(right);
  for (std::size_t i = 0; i < size; ++i) {
    if (a[i] != b[i]) {
      return a[i] - b[i];
    }
  }
  return 0;
}

std::size_t strlen(const char* text) noexcept {
  std::size_t size = 0;
  while (text[size] != '\0') {
    ++size;
  }
  return size;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
