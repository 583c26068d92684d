#include "support/archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <memory>
#include <utility>

#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/text.hpp"
#include "support/utf8_locale.hpp"

namespace kbuild {
namespace {

using Handle = std::unique_ptr<archive, int (*)(archive*)>;

void check(int status, const Handle& handle, const fs::path& file) {
  if (status < ARCHIVE_WARN) {
    throw Error(
        fmt::format("cannot unpack {}: {}", file.filename().string(), failure_of(handle.get())));
  }
}

std::optional<std::string> destination(const char* member, const fs::path& file,
                                       const MemberFilter& filter) {
  if (member == nullptr || !stays_inside(member)) {
    throw Error(fmt::format("{} holds a path that leaves its folder: {}", file.filename().string(),
                            member != nullptr ? member : "(unreadable)"));
  }
  return filter(fs::path(member).lexically_normal().string());
}

Handle open_archive(const fs::path& file) {
  Handle reader(archive_read_new(), archive_read_free);
  archive_read_support_filter_all(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_read_support_format_zip(reader.get());
  archive_read_support_format_ar(reader.get());
  archive_read_support_format_cpio(reader.get());
  check(archive_read_open_filename(reader.get(), file.c_str(), 1U << 20U), reader, file);
  return reader;
}

}  // namespace

std::string failure_of(archive* handle) {
  // libarchive's own text for these says only that a write failed.
  if (const int number = archive_errno(handle); number == ENOSPC || number == EDQUOT) {
    return std::generic_category().message(number);
  }
  const char* reason = archive_error_string(handle);
  return reason != nullptr ? reason : "libarchive gives no reason";
}

void UnpackedSize::add_file(std::uint64_t bytes) {
  ++files_;
  add_bytes(bytes);
}

void UnpackedSize::add_bytes(std::uint64_t bytes) {
  if (files_ > max_archive_files || bytes > max_archive_bytes - bytes_) {
    throw Error(fmt::format("{} unpacks to over {} or {} files", source_,
                            format_bytes(max_archive_bytes), max_archive_files),
                {.hint = "use a package that holds only the headers"});
  }
  bytes_ += bytes;
}

FileSet read_zip(const std::string& bytes, const std::string& name) {
  const Utf8Locale locale;
  const Handle reader(archive_read_new(), archive_read_free);
  archive_read_support_format_zip_seekable(reader.get());
  check(archive_read_open_memory(reader.get(), bytes.data(), bytes.size()), reader, name);
  FileSet files;
  std::uint64_t total = 0;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    check(status, reader, name);
    const auto path = destination(archive_entry_pathname(entry), name,
                                  [](const std::string& member) { return member; });
    if (archive_entry_filetype(entry) != AE_IFREG) {
      continue;
    }
    const auto size = static_cast<std::uint64_t>(archive_entry_size(entry));
    if (size > max_project_bytes - total || files.size() >= max_project_files) {
      throw Error(fmt::format("{} unpacks to over {} or {} files", name,
                              format_bytes(max_project_bytes), max_project_files));
    }
    total += size;
    std::string content(size, '\0');
    const la_ssize_t read = archive_read_data(reader.get(), content.data(), content.size());
    check(std::cmp_equal(read, size) ? ARCHIVE_OK : ARCHIVE_FATAL, reader, name);
    files.insert_or_assign(*path, Blob(std::move(content)));
  }
  return files;
}

std::map<std::string, std::string> links_in_archive(const fs::path& file) {
  const Handle reader = open_archive(file);
  const auto normal = [&](const char* member) {
    return fs::path(
        destination(member, file, [](const std::string& same) { return same; }).value());
  };
  std::map<std::string, std::string> links;
  UnpackedSize size(file.filename());
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    check(status, reader, file);
    size.add_file(static_cast<std::uint64_t>(archive_entry_size(entry)));
    const fs::path path = normal(archive_entry_pathname(entry));
    if (const char* original = archive_entry_hardlink(entry)) {
      links[path] = normal(original).lexically_relative(path.parent_path());
    } else if (const char* target = archive_entry_symlink(entry)) {
      links[path] = target;
    }
  }
  return links;
}

void unpack_archive(const fs::path& file, const fs::path& folder, const MemberFilter& filter) {
  fs::create_directories(folder);
  // libarchive refuses a link anywhere in a destination, so the folder's own path must have none.
  const fs::path root = fs::canonical(folder);

  const Handle reader = open_archive(file);
  const Handle writer(archive_write_disk_new(), archive_write_free);
  archive_write_disk_set_options(writer.get(), ARCHIVE_EXTRACT_SECURE_SYMLINKS);

  UnpackedSize size(file.filename());
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    check(status, reader, file);
    size.add_file(static_cast<std::uint64_t>(archive_entry_size(entry)));
    const auto path = destination(archive_entry_pathname(entry), file, filter);
    const char* hard_link = archive_entry_hardlink(entry);
    const auto type = archive_entry_filetype(entry);
    if (!path || (type != AE_IFREG && type != AE_IFLNK && hard_link == nullptr)) {
      continue;
    }
    if (hard_link != nullptr) {
      const auto target = destination(hard_link, file, filter);
      if (!target) {
        throw Error(fmt::format("in {}, {} is a hard link to a file that is left out",
                                file.filename().string(), *path));
      }
      archive_entry_copy_hardlink(entry, (root / *target).c_str());
    }
    archive_entry_copy_pathname(entry, (root / *path).c_str());
    archive_entry_set_perm(entry, (archive_entry_perm(entry) & 0100U) != 0 ? 0755 : 0644);
    // A failed write, such as on a full disk, is only a warning to libarchive.
    const int extracted = archive_read_extract2(reader.get(), entry, writer.get());
    check(extracted == ARCHIVE_OK ? ARCHIVE_OK : ARCHIVE_FATAL, reader, file);
  }
  check(archive_write_close(writer.get()), writer, file);
}

}  // namespace kbuild
