#include "generate/render.hpp"

#include <fmt/format.h>

#include <inja/inja.hpp>

#include "generate/quoting.hpp"
#include "support/resources.hpp"

namespace kbuild {

std::string render(std::string_view name, const Json& data) {
  inja::Environment environment;
  environment.set_trim_blocks(true);
  environment.set_lstrip_blocks(true);
  // The defaults, "##" and "{#", occur in Markdown, C macros and shell.
  environment.set_line_statement("%%%");
  environment.set_comment("{##", "##}");
  environment.set_search_included_templates_in_files(false);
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
  // inja keeps pointers into objects as it adds to them, which only the unordered type allows.
  return environment.render(resource(fmt::format("templates/{}", name)), inja::json(data));
}

}  // namespace kbuild
