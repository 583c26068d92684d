#include "session/project_table.hpp"

#include <fmt/format.h>

#include <array>

#include "spec/component.hpp"
#include "spec/extension.hpp"
#include "spec/project_reader.hpp"

namespace kbuild {
namespace {

using KeyOfField = std::pair<const char*, const char*>;

// The fields that a spec can give, each with the key of [project] that stands for it.
constexpr std::array spec_fields{KeyOfField{"Summary", "description"},
                                 KeyOfField{"Description", "readme"},
                                 KeyOfField{"Description-Content-Type", "readme"},
                                 KeyOfField{"Requires-Python", "requires-python"},
                                 KeyOfField{"License", "license"},
                                 KeyOfField{"License-File", "license-files"},
                                 KeyOfField{"Author", "authors"},
                                 KeyOfField{"Author-email", "authors"},
                                 KeyOfField{"Maintainer", "maintainers"},
                                 KeyOfField{"Maintainer-email", "maintainers"},
                                 KeyOfField{"Keywords", "keywords"},
                                 KeyOfField{"Classifier", "classifiers"},
                                 KeyOfField{"Project-URL", "urls"},
                                 KeyOfField{"Requires-Dist", "dependencies"},
                                 KeyOfField{"Requires-Dist", "optional-dependencies"},
                                 KeyOfField{"Provides-Extra", "optional-dependencies"}};

std::string key_of_field(const std::string& field, const std::string& value) {
  if (field == "Requires-Dist" && match(value, R"(.*;.*extra == "[^"]*")")) {
    return "optional-dependencies";
  }
  const auto* found = std::ranges::find(spec_fields, field, &KeyOfField::first);
  return found == spec_fields.end() ? "" : found->second;
}

std::string key_of_entry_points(const std::string& group) {
  if (group == "console_scripts") {
    return "scripts";
  }
  return group == "gui_scripts" ? "gui-scripts" : "entry-points";
}

// Of the project that a name or a requirement starts with.
std::string normal_name(const std::string& text) {
  return join(split(to_lower(text.substr(0, text.find_first_of(" [(<>=!~;@"))), "-_."), "-");
}

std::string read_name(const Node& name) {
  if (!match(name.text(), "[A-Za-z0-9]([-._A-Za-z0-9]*[A-Za-z0-9])?")) {
    name.reject(fmt::format("'{}' cannot name a project", name.text()),
                "use letters, digits and dashes");
  }
  return normal_name(name.text());
}

void add_people(const std::vector<Node>& people, const std::string& field, CoreMetadata& metadata) {
  Strings names;
  Strings addresses;
  for (const Node& person : people) {
    person.allow_only({"name", "email"});
    const auto email = person.text_at("email");
    if (!email) {
      names.push_back(person.require("name").text());
    } else if (const auto name = person.text_at("name")) {
      // RFC 5322 has a name with any of these in quotes.
      const bool is_plain = name->find_first_of(R"(()<>[]:;@\,.")") == std::string::npos;
      const std::string escaped = replace_all(replace_all(*name, "\\", "\\\\"), "\"", "\\\"");
      addresses.push_back(fmt::format("{} <{}>", is_plain ? *name : '"' + escaped + '"', *email));
    } else {
      addresses.push_back(*email);
    }
  }
  if (!names.empty()) {
    metadata.add(field, join(names, ", "));
  }
  if (!addresses.empty()) {
    metadata.add(field + "-email", join(addresses, ", "));
  }
}

void add_lists(const Node& table, CoreMetadata& metadata) {
  add_people(table.items_at("authors"), "Author", metadata);
  add_people(table.items_at("maintainers"), "Maintainer", metadata);
  if (const Strings keywords = table.texts_at("keywords"); !keywords.empty()) {
    metadata.add("Keywords", join(keywords, ","));
  }
  for (const std::string& classifier : table.texts_at("classifiers")) {
    metadata.add("Classifier", classifier);
  }
  for (const Node& url : table.table_at("urls").entries()) {
    metadata.add("Project-URL", url.key + ", " + url.text());
  }
  for (const auto& [field, key] : {KeyOfField{"Import-Name", "import-names"},
                                   KeyOfField{"Import-Namespace", "import-namespaces"}}) {
    for (const std::string& name : table.texts_at(key)) {
      metadata.set("Metadata-Version", "2.5");
      metadata.add(field, name);
    }
  }
}

}  // namespace

ProjectTable::ProjectTable(const Project& project)
    : root_(project.root), from_spec_(project.spec.extension.project), metadata_("") {
  require_inside_project(project.root, pyproject_file);
  const Node document = parse_toml(read_source_text(project.shown_root / pyproject_file));
  const Node* table = document.find("project");
  if (table == nullptr) {
    return;
  }
  table_ = *table;
  read_keys();
  own_ = read_pyproject_table(*table);
  metadata_ = CoreMetadata(read_name(table->require("name")), own_.version);
  for (const auto& [field, value] : own_.fields) {
    metadata_.add(field, value);
  }
  add_lists(*table, metadata_);
  if (const Node* license = table->find("license")) {
    read_license(*license);
  }
  read_license_files(project);
  metadata_.add_requirements(own_);
  if (const Node* readme = table->find("readme")) {
    read_readme(*readme);
  }
}

bool ProjectTable::is_dynamic(std::string_view key) const {
  // PEP 639 leaves the licence files to the back end unless the table lists them.
  return !table_ || contains(dynamic_, key) ||
         (key == "license-files" && table_->find(key) == nullptr);
}

void ProjectTable::read_keys() {
  const Node& table = table_.value();
  Strings keys{"version",      "scripts",      "gui-scripts",
               "entry-points", "import-names", "import-namespaces"};
  for (const auto& [field, key] : spec_fields) {
    append_missing(keys, {key});
  }
  for (const Node& item : table.items_at("dynamic")) {
    const std::string key = item.one_of(keys, "dynamic key");
    if (table.find(key) != nullptr) {
      item.reject(fmt::format("[project] gives '{}', and also calls it dynamic", key),
                  "keep one of the two; what is dynamic comes from the spec");
    }
    dynamic_.push_back(key);
  }
  append(keys, {"name", "dynamic"});
  table.allow_only(keys);
  if (table.find("version") == nullptr && !is_dynamic("version")) {
    table.reject_key("[project] has no version",
                     R"(give one, or take the spec's with dynamic = ["version"])");
  }
  for (const Node& group : table.table_at("entry-points").entries()) {
    if (const std::string key = key_of_entry_points(group.key); key != "entry-points") {
      group.reject_key(fmt::format("'{}' cannot be a group of entry-points", group.key),
                       fmt::format("move its entries to [project.{}]", key));
    }
  }
}

const Blob& ProjectTable::add_file(const std::string& path, const Location& where) {
  require_inside_project(root_, path, where);
  if (!fs::is_regular_file(root_ / path)) {
    throw Error(fmt::format("'{}' is not a file", path),
                {.where = where, .hint = "give its path from the folder of pyproject.toml"});
  }
  return files_.emplace(path, Blob(read_file(root_ / path))).first->second;
}

std::string ProjectTable::read_text_or_file(const Node& table) {
  const Node* file = table.find("file");
  if ((file == nullptr) == (table.find("text") == nullptr)) {
    table.reject(fmt::format("{} needs either 'file' or 'text'", table.path), "give one of them");
  }
  return file != nullptr ? add_file(read_path(*file), file->where).read()
                         : table.require("text").text();
}

void ProjectTable::read_readme(const Node& readme) {
  if (readme.kind == Node::Kind::table) {
    readme.allow_only({"file", "text", "content-type"});
    metadata_.set_description(readme.require("content-type").text(), read_text_or_file(readme));
  } else {
    metadata_.set_description(content_type_of(readme.text()),
                              add_file(read_path(readme), readme.where).read());
  }
}

void ProjectTable::read_license(const Node& license) {
  if (license.kind != Node::Kind::table) {
    metadata_.add("License-Expression", license.text());
    return;
  }
  if (!is_dynamic("license-files")) {
    license.reject("beside license-files, license cannot be a table",
                   R"(write an SPDX expression, like license = "MIT")");
  }
  license.allow_only({"file", "text"});
  metadata_.add("License", read_text_or_file(license));
}

void ProjectTable::read_license_files(const Project& project) {
  FileFilter filter(root_, project.spec_file, Untracked::leave_out);
  for (const Entry& pattern : read_paths(table_.value(), "license-files")) {
    Strings paths{pattern.text};
    if (is_glob(pattern.text)) {
      paths = list_project_files(root_, "");
      std::erase_if(paths, [&](const auto& path) {
        return !glob_matches(pattern.text, path) || !filter.admits(path);
      });
    }
    if (paths.empty()) {
      throw Error(fmt::format("'{}' matches no file that may ship", pattern.text),
                  {.where = pattern.where, .hint = "add the file to git, or write its whole name"});
    }
    for (const std::string& path : paths) {
      licenses_.emplace(path, add_file(path, pattern.where));
    }
  }
  for (const std::string& path : keys_of(licenses_)) {
    metadata_.add("License-File", path);
  }
}

// What only describes the project may be left out. Without these, it would not work as specified.
void ProjectTable::require_all_needs(const CoreMetadata& built) const {
  const Node& table = table_.value();
  Strings required;
  std::ranges::transform(own_.dependencies, std::back_inserter(required), normal_name);
  std::map<std::string, Strings> lacking;
  for (const auto& [field, value] : built.fields) {
    const std::string key = key_of_field(field, value);
    if ((key == "dependencies" && !contains(required, normal_name(value))) ||
        (field == "Provides-Extra" && table.find(key) == nullptr)) {
      lacking[key].push_back(value);
    }
  }
  for (const auto& [group, entries] : from_spec_.entry_points) {
    if (const std::string key = key_of_entry_points(group); table.find(key) == nullptr) {
      append(lacking[key], keys_of(entries));
    }
  }
  Strings reasons;
  for (const auto& [key, values] : lacking) {
    if (!is_dynamic(key)) {
      reasons.push_back(fmt::format("{} in '{}'", join(values, ", "), key));
    }
  }
  if (!reasons.empty()) {
    table.reject_key(
        fmt::format("the project needs what [project] lacks: {}", join(reasons, "; ")),
        "installers go by [project] alone, so add that there, or leave the key to the spec, as in "
        R"(dynamic = ["dependencies"])");
  }
}

Distribution ProjectTable::with_dynamic_entry_points() const {
  Distribution all = own_;
  for (const auto& [group, entries] : from_spec_.entry_points) {
    if (is_dynamic(key_of_entry_points(group))) {
      all.entry_points.emplace(group, entries);
    }
  }
  return all;
}

void ProjectTable::apply_to(Wheel& wheel) const {
  if (!table_) {
    return;
  }
  require_all_needs(wheel.metadata);
  const CoreMetadata built = std::exchange(wheel.metadata, metadata_);
  if (is_dynamic("version")) {
    wheel.metadata.set("Version", built.value_of("Version"));
  }
  for (const auto& [field, value] : built.fields) {
    if (is_dynamic(key_of_field(field, value))) {
      wheel.metadata.add(field, value);
    }
  }
  if (is_dynamic("readme")) {
    wheel.metadata.description = built.description;
  }
  if (!is_dynamic("license-files")) {
    std::erase_if(wheel.info, [](const auto& file) { return file.first.starts_with("licenses/"); });
    add_under(wheel.info, "licenses", licenses_);
  }
  wheel.info.erase("entry_points.txt");
  if (const std::string text = entry_points_text(with_dynamic_entry_points()); !text.empty()) {
    wheel.info.emplace("entry_points.txt", Blob(text));
  }
}

Strings ProjectTable::dynamic_fields() const {
  Strings fields;
  for (const auto& [field, key] : spec_fields) {
    if (is_dynamic(key)) {
      append_missing(fields, {field});
    }
  }
  return fields;
}

}  // namespace kbuild
