#include "compile/dev_base.hpp"

#include <fmt/format.h>

#include "support/json.hpp"

namespace kbuild {

FileSet DevBase::to_files() const {
  FileSet files{{"host.o", host_object}};
  Json facts{{"frozen", frozen}, {"passes", Json::array()}};
  for (const PassBase& pass : passes) {
    FileSet own{{"imports", pass.imports}};
    add_under(own, "stand-ins", pass.stand_ins);
    for (const auto& [purpose, imports] : pass.pruned) {
      own.emplace(fmt::format("pruned/{}", std::to_underlying(purpose)), imports.text);
      own.emplace(fmt::format("awaited/{}", std::to_underlying(purpose)), imports.awaited);
    }
    add_under(files, std::to_string(facts.at("passes").size()), own);
    facts["passes"].push_back({{"import_history", pass.import_history},
                               {"first_free", pass.first_free},
                               {"macro_in_pragma", pass.macro_in_pragma},
                               {"outline", pass.outline},
                               {"kernels", pass.kernels},
                               {"has_unit", pass.has_unit},
                               {"warnings", pass.warnings},
                               {"reached_bodies", pass.facts.reached_bodies},
                               {"has_line_table", pass.facts.has_line_table},
                               {"asks_for_places", pass.facts.asks_for_places},
                               {"registered_kernels", pass.registered_kernels},
                               {"registered_variables", pass.registered_variables}});
  }
  files.emplace("facts.json", Blob(to_text(facts)));
  return files;
}

DevBase DevBase::from_files(const FileSet& files) {
  const Json facts = Json::parse(files.at("facts.json").read());
  DevBase base{.host_object = files.at("host.o"), .frozen = facts.at("frozen")};
  for (const Json& pass : facts.at("passes")) {
    const FileSet own = files_under(files, std::to_string(base.passes.size()));
    base.passes.push_back({.stand_ins = files_under(own, "stand-ins"),
                           .imports = own.at("imports"),
                           .import_history = pass.at("import_history"),
                           .first_free = pass.at("first_free"),
                           .macro_in_pragma = pass.at("macro_in_pragma"),
                           .outline = pass.at("outline"),
                           .facts = {.reached_bodies = pass.at("reached_bodies"),
                                     .has_line_table = pass.at("has_line_table"),
                                     .asks_for_places = pass.at("asks_for_places")},
                           .kernels = pass.at("kernels"),
                           .has_unit = pass.at("has_unit"),
                           .warnings = pass.at("warnings"),
                           .registered_kernels = pass.at("registered_kernels"),
                           .registered_variables = pass.at("registered_variables")});
    for (const auto& [number, text] : files_under(own, "pruned")) {
      base.passes.back().pruned[static_cast<Purpose>(std::stoi(number))] = {
          .text = text, .awaited = own.at("awaited/" + number)};
    }
  }
  return base;
}

}  // namespace kbuild
