#pragma once

#include <mutex>
#include <optional>

#include "sandbox/runner.hpp"
#include "support/error.hpp"

namespace kbuild {

class Bubblewrap final : public Runner {
 public:
  // `program` is empty if bwrap was not found.
  explicit Bubblewrap(fs::path program) : program_(std::move(program)) {}

  std::string name() override { return "bubblewrap"; }
  void require_usable() override;
  ProcessResult run(const Container& container, const std::stop_token& stop,
                    const std::function<void()>& on_tick) override;

 private:
  void probe();

  fs::path program_;
  std::once_flag probed_;
  std::optional<Error> failure_;
};

}  // namespace kbuild
