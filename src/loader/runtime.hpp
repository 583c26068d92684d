#pragma once

// The loader shares its process, and so its thread-local storage, with the program that it has
// loaded. It therefore has no libc, no heap and no exceptions, and fails with a negative errno.

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <csignal>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "loader/protocol.hpp"

namespace kbuild::guest {

using Arguments = std::array<long, 6>;

long raw_call(long number, const Arguments& arguments);

template <typename T>
long as_word(T value) {
  if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

template <typename T>
T* as_pointer(long word) {
  return std::bit_cast<T*>(word);
}

template <typename... Values>
long call(long number, Values... values) {
  return raw_call(number, {as_word(values)...});
}

void print_line(std::initializer_list<std::string_view> parts);
[[noreturn]] void fail(std::initializer_list<std::string_view> parts);

constexpr std::string_view after(std::string_view text, std::size_t size) {
  text.remove_prefix(size);
  return text;
}

// Whether `path` is `folder` or lies in it.
constexpr bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

// A path on the stack. One that has grown too long stays so until it is cleared.
class Path {
 public:
  Path() { clear(); }  // NOLINT(*-member-init): zeroing 4 kB would cost as much as a system call

  Path& clear() {
    too_long_ = false;
    return shorten(0);
  }

  Path& shorten(std::size_t size) {
    size_ = std::min(size, path_limit - 1);
    bytes_[size_] = '\0';
    return *this;
  }

  Path& append(std::string_view text) {
    too_long_ = too_long_ || size_ + text.size() >= bytes_.size();
    if (too_long_) {
      return *this;
    }
    std::ranges::copy(text, &bytes_[size_]);
    return shorten(size_ + text.size());
  }

  Path& append_number(unsigned long number) {
    if (number >= 10) {
      append_number(number / 10);
    }
    return append({&"0123456789"[number % 10], 1});
  }

  bool too_long() const { return too_long_; }
  std::string_view view() const { return {bytes_.data(), size_}; }
  const char* c_str() const { return bytes_.data(); }
  char* data() { return bytes_.data(); }

 private:
  std::array<char, path_limit> bytes_;
  std::size_t size_;
  bool too_long_;
};

using SignalHandler = void (*)(int, siginfo_t*, void*);

// All that the loader remembers. A signal handler has no other way to reach it than a global.
struct Process {
  const Layout* layout;
  ExecState state;
  std::array<char, path_limit> program;
  std::array<SignalHandler, 2> libc_handlers;
  // Hashes of folders that have been seen in read-only mounts. Threads may overwrite each other's.
  std::array<std::uint64_t, 4096> known_folders;
};

Process& process();

}  // namespace kbuild::guest
