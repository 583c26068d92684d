#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace kbuild::supervisor {

// Passes on a system call's result, or throws. This program links none of kbuild's libraries.
template <typename Number>
Number checked(Number result, const std::string& what) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), what);
  }
  return result;
}

// Owns a file descriptor, if its number is not negative.
class OpenFile {
 public:
  explicit OpenFile(int number) : number_(number) {}
  OpenFile(OpenFile&&) = delete;
  ~OpenFile() { close(number_); }

  int number() const { return number_; }
  std::string path() const { return "/proc/self/fd/" + std::to_string(number_); }

 private:
  int number_;
};

}  // namespace kbuild::supervisor
