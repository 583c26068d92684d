#pragma once

#include <mutex>

#include "toolchain/toolchain.hpp"

namespace kbuild {

// The paths by which a toolchain's headers may ask for a file: those that their directives spell,
// and, for names that macros put together, each end of a header's own path. A project's file with
// such a path below an include folder can take part in a compile that never names it.
//
// A layer is scanned once, and a hash of each path is kept beside it. Safe to call from any thread.
class HeaderIndex {
 public:
  // `spare_folder` keeps the hashes where the store cannot be written.
  HeaderIndex(const Store& store, fs::path spare_folder, std::stop_token stop)
      : store_(store), spare_folder_(std::move(spare_folder)), stop_(std::move(stop)) {}

  bool may_ask_for(const Toolchain& toolchain, std::string_view path);

 private:
  using Hashes = std::vector<std::uint32_t>;

  Hashes load(const Layer& layer) const;

  const Store& store_;
  fs::path spare_folder_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::map<Digest, Hashes> layers_;
};

}  // namespace kbuild
