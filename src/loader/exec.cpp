#include "loader/exec.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <span>

#include "loader/pinned.hpp"

namespace kbuild::guest {
namespace {

constexpr int most_interpreters = 4;
constexpr std::size_t most_bytes_on_stack = 2048;

// As much of a file as the kernel reads to tell its kind.
using Header = std::array<char, 256>;
using Words = const char* const*;

std::span<const char* const> listed(Words words) {
  std::size_t count = 0;
  while (words != nullptr && words[count] != nullptr) {
    ++count;
  }
  return {words, count};
}

long read_header(Place& place, const char* path, Header& header) {
  if (const long result = resolve(place, AT_FDCWD, path, Last::follow); result < 0) {
    return result;
  }
  struct stat status{};
  if (const long result = call(SYS_newfstatat, AT_FDCWD, place.host.c_str(), &status, 0);
      result < 0) {
    return result;
  }
  if (!S_ISREG(status.st_mode) || call(SYS_faccessat, AT_FDCWD, place.host.c_str(), X_OK) < 0) {
    return -EACCES;
  }
  const long fd = call(SYS_openat, AT_FDCWD, place.host.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) {
    return fd;
  }
  const long size = call(SYS_read, fd, header.data(), header.size() - 1);
  call(SYS_close, fd);
  return size;
}

// Gives `action` one list of both. posix_spawn's child has little stack, but what it maps stays in
// its parent for good. So only a long list is mapped.
template <typename Action>
long with_joined(std::span<const char* const> first, std::span<const char* const> second,
                 const Action& action) {
  const std::size_t size = first.size_bytes() + second.size_bytes() + sizeof(char*);
  const bool is_mapped = size > most_bytes_on_stack;
  const long room = is_mapped ? call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                              : as_word(__builtin_alloca(size));
  if (room < 0) {
    return room;
  }
  auto** words = as_pointer<const char*>(room);
  *std::ranges::copy(second, std::ranges::copy(first, words).out).out = nullptr;
  const long result = action(words);
  if (is_mapped) {
    call(SYS_munmap, room, size);
  }
  return result;
}

long start_loader(Place& place, Words argv, Words environment) {
  const char state = static_cast<char>(
      process().state == ExecState::by_compiler ? ExecState::by_compiler : ExecState::by_kbuild);
  Path& variable = place.host.clear();
  variable.append(exec_variable).append({&state, 1}).append(place.inside.view());
  for (const int fd : {layout_fd, requests_fd, lifeline_fd}) {
    call(SYS_fcntl, fd, F_SETFD, 0);
  }
  const Layout& layout = *process().layout;
  return with_joined(std::array{variable.c_str()}, listed(environment), [&](Words all) {
    return call(SYS_execve, &layout.bytes[layout.loader.start], argv, all);
  });
}

bool is_blank(char c) { return c == ' ' || c == '\t'; }

long execute_at(Place& place, const char* path, Words argv, Words environment, int depth) {
  Header header{};
  if (const long result = read_header(place, path, header); result < 0) {
    return result;
  }
  const std::string_view start(header.data(), header.size());
  // kbuild's steps write small scripts for a compiler to run. Their interpreter is checked in turn.
  if (const long result =
          start.starts_with("#!") && place.is_writable() ? 0 : require_pinned(place);
      result < 0) {
    return result;
  }
  if (start.starts_with(ELFMAG)) {
    Elf64_Ehdr elf{};
    __builtin_memcpy(&elf, header.data(), sizeof elf);
    const bool fits = elf.e_machine == EM_X86_64 && elf.e_ident[EI_CLASS] == ELFCLASS64 &&
                      (elf.e_type == ET_EXEC || elf.e_type == ET_DYN);
    return fits ? start_loader(place, argv, environment) : -ENOEXEC;
  }
  if (!start.starts_with("#!") || depth == most_interpreters) {
    return depth == most_interpreters ? -ELOOP : -ENOEXEC;
  }
  char* end = std::ranges::find_if(header, [](char c) { return c == '\n' || c == '\0'; });
  while (is_blank(end[-1])) {
    --end;
  }
  char* interpreter = std::find_if_not(&header[2], end, is_blank);
  char* gap = std::find_if(interpreter, end, is_blank);
  char* option = std::find_if_not(gap, end, is_blank);
  *gap = *end = '\0';
  const std::array<const char*, 3> first{interpreter, option == end ? path : option, path};
  const auto given = listed(argv);
  return interpreter == end
             ? -ENOEXEC
             : with_joined(std::span(first).first(option == end ? 2 : 3),
                           given.subspan(given.empty() ? 0 : 1), [&](Words words) {
                             return execute_at(place, interpreter, words, environment, depth + 1);
                           });
}

}  // namespace

long execute(const char* path, Words argv, Words environment) {
  Place place;
  return execute_at(place, path, argv, environment, 0);
}

}  // namespace kbuild::guest
