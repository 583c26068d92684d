// Takes the place of a GPU's runtime, and prints what a library's host code tells that.

#include <cstddef>
#include <cstdio>

// NOLINTBEGIN(*-reserved-identifier,*-dcl37-c,*-dcl51-cpp,*-identifier-naming): the runtimes' names
namespace {

struct Extent {
  unsigned x, y, z;
};

int note_kernel(const void* stub, const char* name) {
  return std::printf("kernel %p %s\n", stub, name) < 0 ? 1 : 0;
}

int note_variable(const void* shadow, const char* name, std::size_t size) {
  return std::printf("variable %p %s of %zu bytes\n", shadow, name, size) < 0 ? 1 : 0;
}

int note_launch(const void* stub) { return std::printf("launch %p\n", stub) < 0 ? 1 : 0; }

int note_shape(Extent grid, Extent block, std::size_t shared) {
  return std::printf("shape %u %u %zu\n", grid.x, block.x, shared) < 0 ? 1 : 0;
}

int note_copy(const void* shadow, std::size_t size) {
  return std::printf("copy %p %zu\n", shadow, size) < 0 ? 1 : 0;
}

}  // namespace

// Each lists its parameters only up to the last that it reads.
#define FOR_RUNTIME(api)                                                                      \
  extern "C" {                                                                                \
  const void* __##api##RegisterFatBinary(const void* wrapper) { return wrapper; }             \
  void __##api##RegisterFatBinaryEnd() {}                                                     \
  void __##api##UnregisterFatBinary() {}                                                      \
  int __##api##RegisterFunction(void*, const void* stub, const char* name) {                  \
    return note_kernel(stub, name);                                                           \
  }                                                                                           \
  int __##api##RegisterVar(void*, const void* shadow, void*, const char* name, int,           \
                           std::size_t size) {                                                \
    return note_variable(shadow, name, size);                                                 \
  }                                                                                           \
  int __##api##PushCallConfiguration(Extent grid, Extent block, std::size_t shared) {         \
    return note_shape(grid, block, shared);                                                   \
  }                                                                                           \
  int __##api##PopCallConfiguration() { return 0; }                                           \
  int __##api##GetKernel(const void** kernel, const void* stub) { return *kernel = stub, 0; } \
  int __##api##LaunchKernel(const void* stub) { return note_launch(stub); }                   \
  int api##LaunchKernel(const void* stub) { return note_launch(stub); }                       \
  int api##MemcpyToSymbol(const void* shadow, const void*, std::size_t size) {                \
    return note_copy(shadow, size);                                                           \
  }                                                                                           \
  }

FOR_RUNTIME(cuda)
FOR_RUNTIME(hip)
// NOLINTEND(*-reserved-identifier,*-dcl37-c,*-dcl51-cpp,*-identifier-naming)
