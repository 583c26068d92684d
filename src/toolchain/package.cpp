#include "toolchain/package.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/files.hpp"
#include "support/git_url.hpp"
#include "support/shallow_json.hpp"

namespace kbuild {
namespace {

// Version 1 has no "catalog", and stands for its first revision.
constexpr int format_version = 2;
constexpr std::string_view repair_hint =
    "restore it from version control, or delete it to take this kbuild's pins";

const char* hash_key(PackageSource source) {
  return source == PackageSource::git ? "commit" : "sha256";
}

bool has_url(PackageSource source) {
  return source == PackageSource::git || source == PackageSource::url;
}

bool consists_of(std::string_view text, std::string_view extra) {
  return std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || extra.contains(letter);
  });
}

bool is_well_placed(const Package& package) {
  if (package.source == PackageSource::git) {
    return is_git_url(package.url());
  }
  if (package.source == PackageSource::url) {
    return match(package.url(), "(https?|git)://[^ ]+").has_value();
  }
  return consists_of(package.file, "_.+-~!/") && stays_inside(package.file) &&
         !package.file_name().empty();
}

// These fields reach paths, URLs and the package clients' input files.
bool is_well_formed(const Package& package) {
  const std::size_t digits = package.source == PackageSource::git ? 40 : 64;
  const bool plain = consists_of(package.name + package.version + package.build, "_.+-~!:") &&
                     !package.name.empty() && !package.name.starts_with('-') &&
                     !package.name.starts_with('.') && consists_of(package.snapshot, "");
  return plain && is_well_placed(package) && package.hash.size() == digits &&
         package.hash.find_first_not_of("0123456789abcdef") == std::string::npos;
}

Package read_package(const Json& entry, const std::string& path) {
  const auto source = source_name.parse(entry.at("source").get<std::string>());
  if (!source) {
    throw Error(fmt::format("{} has the unknown package source {}", path, entry["source"].dump()),
                {.hint = "upgrade kbuild"});
  }
  Package package{.source = *source,
                  .name = entry.at("name"),
                  .version = entry.at("version"),
                  .build = entry.value("build", ""),
                  .file = entry.at(has_url(*source) ? "url" : "file"),
                  .hash = entry.at(hash_key(*source)),
                  .size = entry.value("size", std::uint64_t{0}),
                  .snapshot = entry.value("snapshot", "")};
  if (has_url(*source)) {
    package.set_url(entry.at("url"));
  }
  if (!is_well_formed(package)) {
    throw Error(fmt::format("{} has a malformed package", path),
                {.detail = entry.dump(2), .hint = std::string(repair_hint)});
  }
  return package;
}

std::string format_package(const Package& package) {
  Json entry{{"source", source_name(package.source)},
             {"name", package.name},
             {"version", package.version}};
  if (!package.build.empty()) {
    entry["build"] = package.build;
  }
  entry[has_url(package.source) ? "url" : "file"] = package.url();
  entry[hash_key(package.source)] = package.hash;
  if (package.size != 0) {
    entry["size"] = package.size;
  }
  if (!package.snapshot.empty()) {
    entry["snapshot"] = package.snapshot;
  }
  return entry.dump();
}

Location locate_byte(const SourceText& source, std::size_t offset) {
  const Strings lines = split(std::string_view(source.text).substr(0, offset), "\n", Empty::keep);
  return {.source = std::make_shared<const SourceText>(source),
          .line = lines.size(),
          .column = std::max<std::size_t>(1, lines.back().size())};
}

}  // namespace

void Package::set_url(const std::string& url) {
  file = public_url(url);
  whole_url = file == url ? "" : url;
}

Lock parse_lock(const SourceText& source) {
  try {
    const Json document = parse_shallow_json(source);
    const int version = document.at("version").get<int>();
    if (version < 1 || version > format_version) {
      throw Error(fmt::format("{} has format version {}, which this kbuild cannot read",
                              source.path, document["version"].dump()),
                  {.hint = "upgrade kbuild"});
    }
    Lock lock;
    if (version > 1) {
      lock.catalog = document.at("catalog").get_ref<const Json::number_unsigned_t&>();
    }
    for (const auto& [name, entries] : document.at("layers").get_ref<const Json::object_t&>()) {
      Packages& packages = lock.pins[name];
      for (const Json& entry : entries.get_ref<const Json::array_t&>()) {
        packages.push_back(read_package(entry, source.path));
      }
    }
    return lock;
  } catch (const Json::parse_error& error) {
    throw Error("invalid JSON",
                {.where = locate_byte(source, error.byte), .hint = std::string(repair_hint)});
  } catch (const Json::exception& error) {
    throw Error(fmt::format("{} is damaged: {}", source.path, error.what()),
                {.hint = std::string(repair_hint)});
  }
}

// One package a line, so that a diff shows which pins moved.
std::string format_lock(const Lock& lock) {
  Strings layers;
  for (const auto& [name, packages] : lock.pins) {
    Strings lines;
    for (const Package& package : packages) {
      lines.push_back("\n      " + format_package(package));
    }
    layers.push_back(fmt::format("\n    {}: [{}\n    ]", Json(name).dump(), join(lines, ",")));
  }
  // While it can, a lock stays readable by the kbuild that first wrote it.
  const std::string head =
      lock.catalog == 1 ? "1" : fmt::format("{},\n  \"catalog\": {}", format_version, lock.catalog);
  return fmt::format("{{\n  \"version\": {},\n  \"layers\": {{{}\n  }}\n}}\n", head,
                     join(layers, ","));
}

}  // namespace kbuild
