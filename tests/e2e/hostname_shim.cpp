// Preloaded into Slurm's daemons, which listen on the address of the host's name, this keeps them
// on loopback.
#include <unistd.h>

#include <cstdio>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int gethostname(char* name, std::size_t size) noexcept {
  return std::snprintf(name, size, "localhost") < 0 ? -1 : 0;
}
