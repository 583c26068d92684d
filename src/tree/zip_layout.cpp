#include "tree/zip_layout.hpp"

#include <fmt/format.h>

#include "support/archive.hpp"
#include "support/archive_writer.hpp"
#include "support/error.hpp"
#include "support/resources.hpp"
#include "support/text.hpp"

namespace kbuild {

FileSet zipped(FileSet package, const std::string& ops_id) {
  FileSet outside;
  std::erase_if(package, [&](const FileSet::value_type& file) {
    return match(file.first, R"(.*\.(so|dylib|dll|pyd|metallib)(\.[0-9.]+)?)") &&
           outside.insert(file).second;
  });
  outside.emplace(ops_id + ".zip", Blob(stored_zip(package)));
  return outside;
}

std::optional<std::string> archive_of(const Json& metadata) {
  if (!metadata.is_object() || metadata.value("build-layout", Json()) != "zip" ||
      !metadata.value("id", Json()).is_string()) {
    return std::nullopt;
  }
  return metadata.at("id").get<std::string>() + ".zip";
}

FileSet unzipped(FileSet files, const Json& metadata) {
  if (const auto name = archive_of(metadata)) {
    const auto archive = files.extract(*name);
    if (!archive) {
      throw Error(fmt::format("the variant lacks {}", *name), {.hint = "build it again"});
    }
    files.merge(read_zip(archive.mapped().read(), *name));
  }
  return files;
}

FileSet importable(FileSet files, const Json& metadata) {
  if (archive_of(metadata)) {
    files.emplace("__init__.py", Blob(std::string(resource("templates/python/zip_package.py"))));
  }
  return files;
}

}  // namespace kbuild
