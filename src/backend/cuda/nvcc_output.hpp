#pragma once

#include <string>
#include <string_view>

// The text that nvcc's steps pass to each other.
namespace kbuild {

// Appears in the assembly of host code that launches a kernel which the device pass did not make.
inline constexpr std::string_view missing_kernel_mark = "# kbuild: a kernel without device code";

// cudafe++'s output, without the device code that it leaves under "#if 0", so that an edit there
// need not compile the host code again. The preprocessor would skip those lines, and their number
// stays. Launches of missing kernels get their mark.
std::string prepared_host_source(std::string_view text);

inline constexpr std::string_view lambda_call_mark = "kbuild: the host calls an extended lambda";

// Makes that mark appear in the object if code reaches the call or the conversion of any extended
// lambda's wrapper before it is optimised, or if the wrappers have an unknown form.
std::string with_lambda_calls_marked(std::string_view host_source);

// From fatbinary's C file for no images, one that leaves it to the assembler to read `fatbin`.
std::string deferred_fatbin_source(std::string_view empty, const std::string& fatbin);

}  // namespace kbuild
