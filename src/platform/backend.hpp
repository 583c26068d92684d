#pragma once

#include <cstdint>

#include "support/names.hpp"

namespace kbuild {

// All that a spec can name. kbuild compiles for the CPU, and for those with DeviceTraits.
enum class Backend : std::uint8_t { cpu, cuda, rocm, cann, metal, neuron, tpu, xpu };
inline constexpr EnumNames<Backend, 8> backend_name{
    {"cpu", "cuda", "rocm", "cann", "metal", "neuron", "tpu", "xpu"}};

}  // namespace kbuild
