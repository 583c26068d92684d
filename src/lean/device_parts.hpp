#pragma once

#include <set>

#include "lean/line_marker.hpp"
#include "lean/marks.hpp"

namespace kbuild {

// Tells which functions the host can only name.
class DeviceFunctions {
 public:
  DeviceFunctions(const Preprocessed& text, const std::vector<Declaration>& all);

  // A kernel, or a function for the device alone that the host can neither run as a constant nor
  // ask for the type that it returns.
  bool is_opaque_to_host(const Declaration& one) const;

 private:
  const Preprocessed& text_;
  std::set<std::string_view> declared_for_host_;
  bool forces_host_ = false;
};

// The '{' of each lambda in a function that nvcc's host code replaces with a wrapper, and whose
// head says all about that: it has no default capture, and states what it returns. The body then
// matters to the host only if that calls the wrapper.
std::vector<std::size_t> wrapped_lambda_bodies(const Preprocessed& text,
                                               const Declaration& function);

// The place of each token of `text`, which was read from `source`.
std::vector<LineMarker> token_places(std::string_view source, const Preprocessed& text);

// The value of a token that is __LINE__ in a message: it stands next to the file's name, perhaps in
// quotes, and is no less than its own line.
std::optional<std::size_t> line_number_in(const Preprocessed& text, std::size_t token,
                                          const LineMarker& place);

}  // namespace kbuild
