#pragma once

#include "release/wheel.hpp"
#include "spec/document.hpp"

namespace kbuild {

inline constexpr const char* pyproject_file = "pyproject.toml";

// [project] in a pyproject.toml, as PEP 621 has it. Installers read it without asking the back end,
// so the spec fills in only the keys that it calls dynamic, or all if there is no such table.
class ProjectTable {
 public:
  ProjectTable(const Project& project);

  // Takes a wheel as the spec describes it. Throws if that needs what the table rules out.
  void apply_to(Wheel& wheel) const;

  // The fields of core metadata that the table leaves open, which an sdist must name (PEP 643).
  Strings dynamic_fields() const;

  // The readme and the licences that it names.
  const FileSet& files() const { return files_; }

 private:
  bool is_dynamic(std::string_view key) const;
  void read_keys();
  std::string read_text_or_file(const Node& table);
  const Blob& add_file(const std::string& path, const Location& where);
  void read_readme(const Node& readme);
  void read_license(const Node& license);
  void read_license_files(const Project& project);
  void require_all_needs(const CoreMetadata& built) const;
  Distribution with_dynamic_entry_points() const;

  fs::path root_;
  Distribution from_spec_;
  std::optional<Node> table_;
  Strings dynamic_;
  Distribution own_;
  CoreMetadata metadata_;
  FileSet files_;
  FileSet licenses_;
};

}  // namespace kbuild
