#include "loader/exec.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <span>

namespace kbuild::guest {
namespace {

constexpr int most_interpreters = 4;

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

long refuse(const Place& place, std::string_view reason) {
  print_line({"kbuild: ", place.inside.view(), " may not run, since ", reason,
              " and this kernel has no Landlock to confine it. If you trust the project, set "
              "KBUILD_RUNNER=none"});
  return -EACCES;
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
  if (const long result = require_pinned(place); result < 0) {
    return result;
  }
  const long fd = call(SYS_openat, AT_FDCWD, place.host.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) {
    return fd;
  }
  const long size = call(SYS_read, fd, header.data(), header.size() - 1);
  call(SYS_close, fd);
  return size;
}

// The words come from the stack, since a child of vfork shares its parent's other memory.
const char** fill(void* room, std::span<const char* const> first,
                  std::span<const char* const> second) {
  auto** words = static_cast<const char**>(room);
  *std::ranges::copy(second, std::ranges::copy(first, words).out).out = nullptr;
  return words;
}

long start_loader(Place& place, Words argv, Words environment) {
  const char state = static_cast<char>(
      process().state == ExecState::by_compiler ? ExecState::by_compiler : ExecState::by_kbuild);
  Path& variable = place.host.clear();
  variable.append(exec_variable).append({&state, 1}).append(place.inside.view());
  const auto variables = listed(environment);
  Words all = fill(__builtin_alloca((variables.size() + 2) * sizeof(char*)),
                   std::array{variable.c_str()}, variables);
  for (const int fd : {layout_fd, requests_fd, lifeline_fd}) {
    call(SYS_fcntl, fd, F_SETFD, 0);
  }
  const Layout& layout = *process().layout;
  return call(SYS_execve, layout[layout.loader].data(), argv, all);
}

bool is_blank(char c) { return c == ' ' || c == '\t'; }

long execute_at(Place& place, const char* path, Words argv, Words environment, int depth) {
  Header header{};
  if (const long result = read_header(place, path, header); result < 0) {
    return result;
  }
  const std::string_view start(header.data(), header.size());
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
  Words words =
      fill(__builtin_alloca((given.size() + 4) * sizeof(char*)),
           std::span(first).first(option == end ? 2 : 3), given.subspan(given.empty() ? 0 : 1));
  return interpreter == end ? -ENOEXEC
                            : execute_at(place, interpreter, words, environment, depth + 1);
}

}  // namespace

long execute(const char* path, Words argv, Words environment) {
  Place place;
  return execute_at(place, path, argv, environment, 0);
}

long require_pinned(const Place& place) {
  if (!process().layout->pinned_only) {
    return 0;
  }
  // A flag such as -wrapper could hand Python a script, and Python can make any system call.
  const std::string_view path = place.inside.view();
  if (process().state == ExecState::by_compiler &&
      !std::ranges::search(path, std::string_view("python")).empty()) {
    return refuse(place, "a compiler has started it");
  }
  return place.mount->access == Access::pinned
             ? 0
             : refuse(place, "the project or its lock supplies it");
}

bool is_base_program(std::string_view program) { return is_within(program, "/opt/kbuild/base"); }

}  // namespace kbuild::guest
