#pragma once

#include "spec/project.hpp"

namespace kbuild {

// The file METADATA of a Python distribution.
struct CoreMetadata {
  std::vector<std::pair<std::string, std::string>> fields;
  std::string description;

  CoreMetadata(const std::string& name, const std::string& version);
  // Reads what text() wrote.
  explicit CoreMetadata(std::string_view text);

  void add(const std::string& field, const std::string& value);
  void set(const std::string& field, const std::string& value);
  void set_description(const std::string& content_type, const std::string& text);
  // Those that it lacks.
  void add_requirements(const Distribution& project);
  std::string value_of(std::string_view field) const;
  std::string text() const;

  // "my_kernel-1.0", which starts the names of a wheel and of its .dist-info folder.
  std::string stem() const;
  std::string folder() const { return stem() + ".dist-info"; }
};

std::string content_type_of(const fs::path& readme);

CoreMetadata describe_extension(const Project& project);

std::string entry_points_text(const Distribution& project);

// The .dist-info folder of a [torch-extension], under its name.
FileSet dist_info_of(const Project& project);

}  // namespace kbuild
