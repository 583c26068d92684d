#include "spec/extension.hpp"

#include <fmt/format.h>

#include <array>

#include "spec/component.hpp"
#include "spec/general.hpp"

namespace kbuild {
namespace {

// Each becomes one line of the wheel's metadata.
const std::string& read_line(const Node& node) {
  if (node.text().find_first_of("\r\n") != std::string::npos) {
    node.reject(fmt::format("{} must be one line", node.path), "remove the line break");
  }
  return node.text();
}

Strings read_requirements(const std::vector<Node>& items) {
  Strings requirements;
  for (const Node& item : items) {
    // pip gets these as arguments.
    if (!match(read_line(item), R"([A-Za-z0-9][-A-Za-z0-9._]* *([[(<>=!~;@].*)?)")) {
      item.reject(fmt::format("'{}' is not a requirement", item.text()),
                  R"(write it like "numpy>=2")");
    }
    requirements.push_back(item.text());
  }
  return requirements;
}

const std::string& read_plain_key(const Node& entry) {
  if (!match(entry.key, "[A-Za-z0-9_][-A-Za-z0-9._ +:]*")) {
    entry.reject_key(fmt::format("'{}' cannot be such a name", entry.key),
                     "use letters, digits, '.', '_' and '-'");
  }
  return entry.key;
}

// PEP 440 lets people write 1.0-RC.1 for 1.0rc1. Text that is no version stays.
std::string normal_version(const std::string& text) {
  const auto parts =
      match(to_lower(trim(text)), R"(v?([0-9]+(\.[0-9]+)*))"
                                  "([-_.]?(alpha|beta|preview|pre|rc|a|b|c)[-_.]?([0-9]*))?"
                                  "(-([0-9]+)|[-_.]?(post|rev|r)[-_.]?([0-9]*))?"
                                  "([-_.]?dev[-_.]?([0-9]*))?"
                                  R"((\+[a-z0-9]+([-_.][a-z0-9]+)*)?)");
  if (!parts) {
    return text;
  }
  const auto number = [](const std::string& digits) {
    const std::size_t first = digits.find_first_not_of('0');
    return first == std::string::npos ? "0" : digits.substr(first);
  };
  Strings release = split(parts->at(0), ".");
  std::ranges::transform(release, release.begin(), number);
  std::string version = join(release, ".");
  if (const std::string& phase = parts->at(3); !phase.empty()) {
    version += (phase.front() <= 'b' ? phase.substr(0, 1) : "rc") + number(parts->at(4));
  }
  version += parts->at(5).empty() ? "" : ".post" + number(parts->at(6) + parts->at(8));
  version += parts->at(9).empty() ? "" : ".dev" + number(parts->at(10));
  return version + join(split(parts->at(11), "-_."), ".");
}

std::string read_version(const Node& node) {
  std::string version = normal_version(node.text_or_number());
  const auto parts = match(version, R"(([^+]*)(\+[a-z0-9]+(\.[a-z0-9]+)*)?)");
  if (!parts || !is_public_version(parts->front())) {
    node.reject(fmt::format("'{}' cannot be a wheel's version", version),
                "write it like 1.2.0 or 1.2.0rc1");
  }
  return version;
}

void read_entry_points(const Node& entries, const std::string& group, Distribution& project) {
  for (const Node& entry : entries.entries()) {
    project.entry_points[group][read_plain_key(entry)] = read_line(entry);
  }
}

void read_extras_and_entry_points(const Node& table, Distribution& project) {
  for (const Node& extra : table.table_at("optional-dependencies").entries()) {
    project.optional_dependencies[read_plain_key(extra)] = read_requirements(extra.items());
  }
  for (const Node& group : table.table_at("entry-points").entries()) {
    read_entry_points(group, read_plain_key(group), project);
  }
}

Distribution read_distribution(const Node& table, const Spec& spec) {
  using Field = std::pair<const char*, const char*>;
  constexpr std::array lines{Field{"description", "Summary"},
                             Field{"author", "Author"},
                             Field{"author-email", "Author-email"},
                             Field{"maintainer", "Maintainer"},
                             Field{"maintainer-email", "Maintainer-email"},
                             Field{"keywords", "Keywords"},
                             Field{"requires-python", "Requires-Python"}};
  Strings keys{
      "version",      "readme",      "license-files", "dependencies", "optional-dependencies",
      "entry-points", "classifiers", "urls"};
  std::ranges::transform(lines, std::back_inserter(keys), &Field::first);
  table.allow_only(keys);

  const Node* version = table.find("version");
  Distribution project{
      .version = version != nullptr ? read_version(*version) : std::to_string(spec.version),
      .dependencies = read_requirements(table.items_at("dependencies"))};
  if (const Node* readme = table.find("readme")) {
    project.readme = {.text = read_path(*readme), .where = readme->where};
  }
  if (table.find("license-files") != nullptr) {
    project.license_files = read_paths(table, "license-files");
  }
  for (const auto& [key, field] : lines) {
    if (const Node* value = table.find(key)) {
      project.fields.emplace_back(field, read_line(*value));
    }
  }
  for (const Node& item : table.items_at("classifiers")) {
    project.fields.emplace_back("Classifier", read_line(item));
  }
  for (const Node& url : table.table_at("urls").entries()) {
    project.fields.emplace_back("Project-URL", url.key + ", " + read_line(url));
  }
  read_extras_and_entry_points(table, project);
  return project;
}

InstalledFiles read_installed_files(const Node& table) {
  table.allow_only({"from", "into", "include"});
  table.require("include");
  const auto folder = [&](std::string_view key) {
    const Node* node = table.find(key);
    return node != nullptr ? read_path(*node) : ".";
  };
  return {.from = folder("from"), .into = folder("into"), .patterns = read_paths(table, "include")};
}

}  // namespace

Distribution read_pyproject_table(const Node& table) {
  const Node* version = table.find("version");
  Distribution project{.version = version != nullptr ? read_version(*version) : "",
                       .dependencies = read_requirements(table.items_at("dependencies"))};
  for (const auto& [key, field] :
       {std::pair("description", "Summary"), std::pair("requires-python", "Requires-Python")}) {
    if (const Node* value = table.find(key)) {
      project.fields.emplace_back(field, read_line(*value));
    }
  }
  read_extras_and_entry_points(table, project);
  read_entry_points(table.table_at("scripts"), "console_scripts", project);
  read_entry_points(table.table_at("gui-scripts"), "gui_scripts", project);
  return project;
}

bool is_public_version(const std::string& version) {
  const std::string pattern =
      replace_all(R"(N(\.N)*((a|b|rc)N)?(\.postN)?(\.devN)?)", "N", "(0|[1-9][0-9]*)");
  return match(version, pattern.c_str()).has_value();
}

void read_extension(const Node& document, int edition, Spec& spec) {
  require_edition(document, "torch-extension", edition, 6);
  for (const char* key : {"build-layout", "python-depends", "kernel-depends", "hub"}) {
    if (const Node* entry = document.require("general").find(key)) {
      entry->reject_key(
          fmt::format("'{}' is for the Hub, and [torch-extension] is for wheels", key),
          "remove it; a wheel's dependencies are in [torch-extension.project]");
    }
  }
  const Node& table = document.require("torch-extension");
  table.allow_only(
      {"python", "minver", "maxver", "abi-suffix", "headers", "generated", "files", "project"});
  spec.torch_versions = read_range(table, "minver", "maxver");
  spec.binding = {.name = table.path, .where = table.key_where};

  Extension& extension = spec.extension;
  for (const Node& item : table.items_at("python")) {
    if (item.version().major() != 3 || item.version() < Version(3, 9)) {
      item.reject(fmt::format("kbuild has no Python {}", item.scalar), R"(write it like "3.12")");
    }
    append_missing(extension.pythons, {item.version().series()});
  }
  if (const Node* list = table.find("python"); list != nullptr && extension.pythons.empty()) {
    list->reject("the list of Python versions is empty", "remove the key to get them all");
  }
  if (const Node* suffix = table.find("abi-suffix")) {
    extension.abi_suffix = suffix->boolean();
  }
  if (const Node* folder = table.find("generated")) {
    extension.generated = {.text = read_path(*folder), .where = folder->where};
  }
  extension.headers = read_paths(table, "headers");
  for (const Node& item : table.items_at("files")) {
    extension.files.push_back(read_installed_files(item));
  }
  extension.project = read_distribution(table.table_at("project"), spec);
}

}  // namespace kbuild
