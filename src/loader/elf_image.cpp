#include "loader/elf_image.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <span>

#include "loader/code.hpp"
#include "loader/paths.hpp"

namespace kbuild::guest {
namespace {

constexpr long page_size = 4096;

long page_start(long address) { return address & -page_size; }
long page_end(long address) { return page_start(address + page_size - 1); }

bool map_segment(const Elf64_Phdr& segment, long base, long fd) {
  const long protection = ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) |
                          ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                          ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  const long address = base + as_word(segment.p_vaddr);
  const long start = page_start(address);
  const long file_end = address + as_word(segment.p_filesz);
  const long end = page_end(address + as_word(segment.p_memsz));
  const long zeros = segment.p_filesz > 0 ? page_end(file_end) : start;
  if (zeros > start) {
    if (map_memory({start, zeros - start, protection, MAP_PRIVATE | MAP_FIXED, fd,
                    page_start(as_word(segment.p_offset))}) < 0) {
      return false;
    }
    if (segment.p_memsz > segment.p_filesz && (protection & PROT_WRITE) != 0) {
      std::fill(as_pointer<char>(file_end), as_pointer<char>(zeros), '\0');
    }
  }
  return zeros == end || call(SYS_mmap, zeros, end - zeros, protection,
                              MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) >= 0;
}

// Returns what to add to the file's addresses.
long reserve(std::span<const Elf64_Phdr> segments, bool is_movable) {
  long low = -1;
  long high = 0;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD) {
      low = low < 0 ? page_start(as_word(segment.p_vaddr)) : low;
      high = page_end(as_word(segment.p_vaddr + segment.p_memsz));
    }
  }
  const long address = call(SYS_mmap, is_movable ? 0 : low, high - low, PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return address < 0 || (!is_movable && address != low) ? -ENOMEM : address - low;
}

}  // namespace

ElfImage load_elf(const char* path) {
  const auto require = [&](bool holds, std::string_view otherwise) {
    if (!holds) {
      fail({"kbuild: cannot load ", path, ": ", otherwise});
    }
  };
  Place place;
  require(resolve(place, AT_FDCWD, path, Last::follow) == 0, "No such file or directory");
  const long fd = call(SYS_openat, AT_FDCWD, place.host.c_str(), O_RDONLY | O_CLOEXEC);
  require(fd >= 0, fd == -ENOENT ? "No such file or directory" : "Permission denied");

  Elf64_Ehdr header{};
  std::array<Elf64_Phdr, 64> table{};
  call(SYS_pread64, fd, &header, sizeof header, 0);
  require(header.e_machine == EM_X86_64 && header.e_phnum <= table.size(), "Exec format error");
  const std::span segments(table.data(), header.e_phnum);
  call(SYS_pread64, fd, segments.data(), segments.size_bytes(), header.e_phoff);

  const long base = reserve(segments, header.e_type == ET_DYN);
  require(base >= 0, "there is no room at its address");
  ElfImage image{
      .base = base, .entry = base + as_word(header.e_entry), .header_count = header.e_phnum};
  for (const Elf64_Phdr& segment : segments) {
    const long address = base + as_word(segment.p_vaddr);
    if (segment.p_type == PT_INTERP) {
      image.interpreter = as_pointer<char>(address);
    } else if (segment.p_type == PT_LOAD) {
      require(map_segment(segment, base, fd), "failed to map a segment");
      // patchelf moves the table out of the first segment.
      if (header.e_phoff - segment.p_offset < segment.p_filesz) {
        image.headers = address + as_word(header.e_phoff - segment.p_offset);
      }
    }
  }
  call(SYS_close, fd);
  return image;
}

}  // namespace kbuild::guest
