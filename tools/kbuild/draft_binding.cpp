#include "commands.hpp"
#include "porting/binding_draft.hpp"
#include "project_arguments.hpp"

namespace kbuild {
namespace {

struct Arguments {
  ProjectArguments project;
  std::string source;
};

int draft(const Context& context, const Arguments& arguments) {
  const BindingDraft draft =
      draft_binding(load_project(arguments.project.folder), arguments.source);
  context.print({{"source", draft.path},
                 {"text", draft.text},
                 {"operators", draft.operators},
                 {"decisions", draft.decisions}},
                draft.text);
  context.host.reporter.notice("this is to replace " + draft.path + "; it has " +
                               count_of(draft.operators.size(), "operator") + " and " +
                               count_of(draft.decisions.size(), "TODO"));
  return 0;
}

}  // namespace

void add_draft_binding(CommandLine& root) {
  const auto arguments = std::make_shared<Arguments>();
  CommandLine command =
      root.subcommand("draft-binding", "Print a pybind11 binding as a draft with TORCH_LIBRARY");
  arguments->project.add_folder(command);
  command.option("--source", "PATH", arguments->source,
                 "The binding's path in the project, if there are several");
  command.json_flag();
  command.on_run([arguments](Context& context) { return draft(context, *arguments); });
}

}  // namespace kbuild
