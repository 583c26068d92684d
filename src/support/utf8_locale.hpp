#pragma once

#include <clocale>

namespace kbuild {

// libarchive takes names to be in the thread's locale, and marks them as UTF-8 only in such a one.
class Utf8Locale {
 public:
  Utf8Locale() : own_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), previous_(uselocale(own_)) {}
  Utf8Locale(Utf8Locale&&) = delete;
  ~Utf8Locale() {
    uselocale(previous_);
    if (own_ != nullptr) {
      freelocale(own_);
    }
  }

 private:
  locale_t own_;
  locale_t previous_;
};

}  // namespace kbuild
