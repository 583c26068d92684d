#include "support/aws_config.hpp"

#include "support/files.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

constexpr const char* file_variable = "AWS_CONFIG_FILE";
constexpr const char* profile_variable = "AWS_PROFILE";

// Empty if there is no place for one.
fs::path config_file(const Environment& environment) {
  const std::string path = variable(environment, file_variable).value_or("~/.aws/config");
  if (!path.starts_with("~/")) {
    return fs::absolute(path);
  }
  const auto home = variable(environment, "HOME");
  return home ? fs::path(*home) / path.substr(2) : fs::path();
}

std::string chosen_profile(const Environment& environment) {
  return variable(environment, profile_variable)
      .value_or(variable(environment, "AWS_DEFAULT_PROFILE").value_or("default"));
}

bool is_section_of(const std::string& section, const std::string& profile) {
  const auto named = match(section, R"(profile[[:blank:]]+["']?([^"']*)["']?)");
  return named ? named->front() == profile : section == "default" && profile == section;
}

}  // namespace

Environment aws_config_variables(const Environment& environment) {
  return {{file_variable, config_file(environment)},
          {profile_variable, chosen_profile(environment)}};
}

std::string aws_s3_setting(const Environment& environment, std::string_view name) {
  const std::string profile = chosen_profile(environment);
  bool is_in_profile = false;
  std::string outer_key;
  std::size_t outer_indent = std::string::npos;
  std::string value;
  for (const std::string& line : split(read_file_or_empty(config_file(environment)), "\r\n")) {
    const std::size_t indent = line.find_first_not_of(" \t");
    if (const auto section = match(trim(line), R"(\[([^]]*)].*)")) {
      is_in_profile = is_section_of(std::string(trim(section->front())), profile);
      outer_indent = std::string::npos;
    } else if (const auto setting = match(trim(line), "([[:alnum:]_]+)[[:blank:]]*=(.*)")) {
      if (indent <= outer_indent) {
        outer_key = setting->front();
        outer_indent = indent;
      } else if (is_in_profile && outer_key == "s3" && setting->front() == name) {
        value = trim(setting->back());
      }
    }
  }
  return value;
}

}  // namespace kbuild
