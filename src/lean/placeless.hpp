#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace kbuild {

// The text for nvcc's host front end, in a form that an edit to device code leaves the same.
//
// Why the host's object stays the same. cudafe++ prints the C++ that it reads, templates as
// templates:
// - It prints no body of a kernel or of a device function, so the author's are emptied.
// - It prints a number as it stands. So a token stands for each __LINE__ of a message, and the
// number
//   is put back afterwards. A token that is not found again rules this form out.
// - Without debug information, a line's number reaches an object only if code asks for it. Unless
// any
//   does, the project's lines are numbered by their order alone.
class PlacelessText {
 public:
  // Throws Unprovable.
  explicit PlacelessText(std::string_view preprocessed);

  std::string take_text() { return std::move(text_); }

  // For what the front end made of that text.
  std::optional<std::string> with_line_numbers(std::string_view code) const;
  // For what any later step printed.
  std::string with_places(std::string_view messages) const;

 private:
  std::string text_;
  std::map<std::string, std::size_t, std::less<>> numbers_;
  std::map<std::string, std::size_t, std::less<>> lines_;
};

}  // namespace kbuild
