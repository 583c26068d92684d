#pragma once

#include "lean/marks.hpp"

namespace kbuild {

// The statements of a function that only the device runs. The host can name such a function, but
// nothing in them decides its type or its value.
struct DeviceBody {
  enum class Kind : std::uint8_t {
    kernel,
    // It says __device__ and not __host__, cannot run as a constant, and states what it returns.
    function,
    // nvcc's host code replaces it with a wrapper, and its head says all about that: it has no
    // default capture, and states what it returns. The body then matters only if the host calls it.
    lambda,
  };

  Kind kind = Kind::kernel;
  std::size_t opening = 0;  // Its '{'.
};

// Whether `one` has a body of the first two kinds.
bool has_device_body(const Preprocessed& text, const Declaration& one);

std::vector<DeviceBody> device_bodies(const Preprocessed& text,
                                      const std::vector<Declaration>& all);

// Whether a pragma of Clang's makes functions the device's and the host's, whatever they say.
bool forces_host_device(const Preprocessed& text);

}  // namespace kbuild
