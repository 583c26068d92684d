#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/digest.hpp"

namespace kbuild {

// The part of the Remote Execution API's ActionResult message that kbuild uses. Its seven fields do
// not warrant libprotobuf and Abseil in every installation.
struct RemoteResult {
  struct File {
    std::string path;
    Digest digest;
    std::uint64_t size = 0;

    bool operator==(const File&) const = default;
  };

  std::vector<File> files;
  std::string standard_output;
  std::string standard_error;

  bool operator==(const RemoteResult&) const = default;
};

std::string encode_action_result(const RemoteResult& result);

// Skips the fields that servers add. Throws if the bytes are no such message.
RemoteResult decode_action_result(std::string_view bytes);

}  // namespace kbuild
