#include "loader/pinned.hpp"

namespace kbuild::guest {
namespace {

long refuse(const Place& place, std::string_view reason) {
  print_line({"kbuild: ", place.inside.view(), " may not run, since ", reason,
              " and this kernel has no Landlock to confine it. ",
              "If you trust the project, set KBUILD_RUNNER=none"});
  return -EACCES;
}

// A project's flags can have a compiler start any pinned program, with any arguments.
bool obeys_project() {
  return process().layout->pinned_only && process().state == ExecState::by_compiler;
}

}  // namespace

long require_pinned(const Place& place) {
  // Python can make any system call.
  if (obeys_project() &&
      !std::ranges::search(place.inside.view(), std::string_view("python")).empty()) {
    return refuse(place, "a compiler has started it");
  }
  return !process().layout->pinned_only || place.mount->access == Access::pinned
             ? 0
             : refuse(place, "the project or its lock supplies it");
}

long require_pinned_if_module(std::string_view name, const Place& place) {
  // Torch's folder is on Python's path, where it could also be a zip file.
  const bool is_module = process().layout->pinned_only && is_within(name, "/opt/kbuild") &&
                         (name.ends_with(".cmake") || is_within(name, "/opt/kbuild/torch/utils"));
  return is_module ? require_pinned(place) : 0;
}

bool may_make_links() { return !obeys_project(); }

bool is_base_program(std::string_view program) { return is_within(program, "/opt/kbuild/base"); }

}  // namespace kbuild::guest
