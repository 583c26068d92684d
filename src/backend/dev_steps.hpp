#pragma once

#include "backend/split_compile.hpp"
#include "lean/outline.hpp"
#include "lean/symbol_order.hpp"

namespace kbuild {

// What one device pass made.
struct DeviceCode {
  FileSet files;
  Blob code = Blob("");  // The one among them that decides the machine code.
  Strings kernels;       // Their symbols, in the image's order.
  Strings variables;     // Those that host code may register.
};

DeviceCode describe_code(FileSet files, const Blob& code, const std::vector<DeviceSymbol>& symbols);

// The steps of a GPU compile, as a --dev build combines them. The host's object holds no device
// code until a fat binary replaces its section. All outputs are in /tmp.
class DevSteps {
 public:
  virtual ~DevSteps() = default;

  // All else can be used once `then` runs. Throws NotUnderstood.
  virtual void list(std::function<void()> then) = 0;
  virtual std::size_t device_passes() const = 0;
  virtual const Strings& device_command() const = 0;

  // For the host's pass without `pass`. It has one output.
  virtual Action preprocess(std::optional<std::size_t> pass) const = 0;
  // Throws Unprovable if the compiler would take preprocessed text otherwise than the source.
  virtual void require_same_as_source(const LeanText& /*lean*/) const {}
  virtual Action compile_text(std::size_t pass, const Blob& preprocessed) const = 0;
  // As the driver would.
  virtual void compile_source(std::size_t pass, std::function<void(const FileSet&)> then) = 0;

  // These two may run on any thread. The second throws Unprovable unless a pruned text's code is
  // known to be the whole text's.
  virtual DeviceCode read_code(FileSet outputs) const = 0;
  virtual void require_real(const DeviceCode& code, const LeanText& lean) const = 0;

  // Gives the fat binary.
  virtual void pack(const std::vector<DeviceCode>& passes,
                    std::function<void(const Blob&)> then) = 0;
  virtual std::string fat_binary_section() const = 0;

  struct HostPass {
    LeanSourcePtr lean;
    Nodes device_done;  // After which `passes` is complete.
    const std::vector<DeviceCode>* passes = nullptr;
  };
  // `then` gets the step that failed, or the last, whose one output is the object.
  virtual void compile_host(HostPass host, Continuation then) = 0;
  // What the compiler did with the device's code, in making that object.
  virtual Outline::Compiler treatment_in(const Blob& object) const = 0;
  // After both that and pack(): why the two do not go together, if they do not.
  virtual std::optional<std::string> disagreement(const Blob& object) const = 0;
};

}  // namespace kbuild
