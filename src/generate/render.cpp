#include "generate/render.hpp"

#include <fmt/format.h>

#include <inja/inja.hpp>

#include "generate/quoting.hpp"
#include "support/error.hpp"
#include "support/resources.hpp"

namespace kbuild {
namespace {

inja::Environment base_environment() {
  inja::Environment environment;
  // The default, "##", starts Markdown headings.
  environment.set_line_statement("%%%");
  environment.set_search_included_templates_in_files(false);
  return environment;
}

// Jinja's trim_blocks. inja's own also takes away spaces next to a tag.
std::string trim_blocks(std::string_view text) {
  return replace_all(replace_all(text, "%}\r\n", "%}"), "%}\n", "%}");
}

// inja writes list.0 for list[0], and "else if" for "elif".
std::string from_jinja(std::string_view text) {
  std::string result;
  while (true) {
    const std::size_t start = std::min(text.find("{{"), text.find("{%"));
    const std::size_t end = text.find('}', start);
    if (end == std::string_view::npos) {
      return result.append(text);
    }
    std::string tag = replace_all(text.substr(start, end - start), " elif ", " else if ");
    // inja would divide by zero, or fill the memory.
    if (tag.contains("range(") || tag.find('%', 2) < tag.size() - 1) {
      throw Error(fmt::format("'%' and range() are not supported: {}}}", tag));
    }
    while (const auto parts = match(tag, R"((.*[A-Za-z0-9_])\[([0-9]+)\](.*))")) {
      tag = fmt::format("{}.{}{}", (*parts)[0], (*parts)[1], (*parts)[2]);
    }
    result.append(text.substr(0, start)).append(tag);
    text.remove_prefix(end);
  }
}

}  // namespace

std::string render(std::string_view name, const Json& data) {
  inja::Environment environment = base_environment();
  // The default, "{#", occurs in shell scripts.
  environment.set_comment("{##", "##}");
  environment.add_callback("cmake", 1, [](const inja::Arguments& arguments) {
    return cmake_argument(arguments[0]->get<std::string>());
  });
  environment.add_callback("cmake_flags", 1, [](const inja::Arguments& arguments) {
    return cmake_flags(arguments[0]->get<Strings>());
  });
  // A JSON string is also a string in Python, TOML and YAML.
  environment.add_callback("quoted", 1, [](const inja::Arguments& arguments) {
    return arguments[0]->dump(-1, ' ', false, Json::error_handler_t::replace);
  });
  environment.add_callback("html", 1, [](const inja::Arguments& arguments) {
    return inja::htmlescape(arguments[0]->get<std::string>());
  });
  // inja keeps pointers into objects as it adds to them, which only the unordered type allows.
  return environment.render(trim_blocks(resource(fmt::format("templates/{}", name))),
                            inja::json(data));
}

std::string render_jinja(const std::string& text, const Json& data) {
  try {
    return base_environment().render(trim_blocks(from_jinja(text)), inja::json(data));
  } catch (const inja::InjaError& error) {
    throw Error(fmt::format("line {}: {}", error.location.line, error.message));
  }
}

}  // namespace kbuild
