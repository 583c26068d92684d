#include "generate/core_metadata.hpp"

#include <fmt/format.h>

#include "support/url_secrets.hpp"

namespace kbuild {
namespace {

std::string for_extra(const std::string& requirement, const std::string& extra) {
  // In a URL, only a semicolon after a space starts the marker.
  const std::size_t cut = requirement.find(requirement.contains('@') ? " ;" : ";");
  const std::string marker =
      cut == std::string::npos
          ? ""
          : fmt::format("({}) and ", trim(requirement.substr(requirement.find(';', cut) + 1)));
  return fmt::format(R"({} ; {}extra == "{}")", trim(requirement.substr(0, cut)), marker, extra);
}

// The Hub reads the YAML at the top of a card. An index would show it as text.
std::string without_front_matter(const std::string& card) {
  const Strings lines = split(card, "\n", Empty::keep);
  const auto is_text = [](const std::string& line) { return !trim(line).empty(); };
  const auto is_fence = [](const std::string& line) { return match(line, "--- *\r?").has_value(); };
  const auto first = std::ranges::find_if(lines, is_text);
  const auto last = first != lines.end() && is_fence(*first)
                        ? std::find_if(first + 1, lines.end(), is_fence)
                        : lines.end();
  return last == lines.end()
             ? card
             : join({std::find_if(last + 1, lines.end(), is_text), lines.end()}, "\n");
}

}  // namespace

std::string content_type_of(const fs::path& readme) {
  const std::string ending = to_lower(readme.extension().string());
  if (ending == ".md" || ending == ".markdown") {
    return "text/markdown";
  }
  return ending == ".rst" ? "text/x-rst" : "text/plain";
}

CoreMetadata describe_extension(const Project& project) {
  const Spec& spec = project.spec;
  const Distribution& own = spec.extension.project;
  CoreMetadata metadata(spec.name, own.version);
  for (const auto& [field, value] : own.fields) {
    metadata.add(field, value);
  }
  if (spec.license != unknown_license) {
    metadata.add("License", spec.license);
  }
  for (const std::string& path : keys_of(project.licenses)) {
    metadata.add("License-File", path);
  }
  metadata.add_requirements(own);
  if (own.readme) {
    metadata.set_description(content_type_of(own.readme->text),
                             project.other_files.at(own.readme->text).read());
  }
  return metadata;
}

CoreMetadata::CoreMetadata(const std::string& name, const std::string& version)
    : fields{{"Metadata-Version", "2.4"}, {"Name", name}, {"Version", version}} {}

CoreMetadata::CoreMetadata(std::string_view text) {
  const std::size_t end = std::min(text.find("\n\n"), text.size());
  for (const std::string& line : split(text.substr(0, end), "\n")) {
    if (const std::size_t colon = line.find(": "); colon != std::string::npos) {
      add(line.substr(0, colon), line.substr(colon + 2));
    }
  }
  description = text.substr(std::min(end + 2, text.size()));
}

void CoreMetadata::add(const std::string& field, const std::string& value) {
  fields.emplace_back(field, join(split(value, "\r\n"), " "));
}

void CoreMetadata::set(const std::string& field, const std::string& value) {
  const auto found = std::ranges::find(fields, field, &decltype(fields)::value_type::first);
  if (found == fields.end()) {
    add(field, value);
  } else {
    found->second = value;
  }
}

void CoreMetadata::set_description(const std::string& content_type, const std::string& text) {
  set("Description-Content-Type", content_type);
  description = content_type.starts_with("text/markdown") ? without_front_matter(text) : text;
}

void CoreMetadata::add_requirements(const Distribution& project) {
  for (const std::string& requirement : project.dependencies) {
    append_missing(fields, {{"Requires-Dist", requirement}});
  }
  for (const auto& [name, requirements] : project.optional_dependencies) {
    const std::string extra = join(split(to_lower(name), "-_. +:"), "-");
    append_missing(fields, {{"Provides-Extra", extra}});
    for (const std::string& requirement : requirements) {
      append_missing(fields, {{"Requires-Dist", for_extra(requirement, extra)}});
    }
  }
}

std::string CoreMetadata::value_of(std::string_view field) const {
  const auto found = std::ranges::find(fields, field, &decltype(fields)::value_type::first);
  return found == fields.end() ? "" : found->second;
}

std::string CoreMetadata::text() const {
  std::string text;
  for (const auto& [field, value] : fields) {
    text += fmt::format("{}: {}\n", field, without_passwords(value));
  }
  return description.empty() ? text : text + '\n' + without_passwords(description);
}

std::string CoreMetadata::stem() const {
  return join(split(value_of("Name"), "-"), "_") + "-" + value_of("Version");
}

std::string entry_points_text(const Distribution& project) {
  std::string text;
  for (const auto& [group, entries] : project.entry_points) {
    text += fmt::format("[{}]\n", group);
    for (const auto& [name, target] : entries) {
      text += fmt::format("{} = {}\n", name, target);
    }
  }
  return text;
}

FileSet dist_info_of(const Project& project) {
  const CoreMetadata metadata = describe_extension(project);
  FileSet contents{{"METADATA", Blob(metadata.text())}};
  add_under(contents, "licenses", project.licenses);
  const std::string entry_points = entry_points_text(project.spec.extension.project);
  if (!entry_points.empty()) {
    contents.emplace("entry_points.txt", Blob(entry_points));
  }
  FileSet placed;
  add_under(placed, metadata.folder(), contents);
  return placed;
}

}  // namespace kbuild
