#include "spec/source_kind.hpp"

#include <algorithm>
#include <array>

namespace kbuild {

SourceKind kind_of(std::string_view path) {
  using enum SourceKind;
  constexpr std::array<std::pair<std::string_view, SourceKind>, 12> endings{{{".c", c},
                                                                             {".cpp", cxx},
                                                                             {".cc", cxx},
                                                                             {".cxx", cxx},
                                                                             {".c++", cxx},
                                                                             {".C", cxx},
                                                                             {".CPP", cxx},
                                                                             {".S", assembly},
                                                                             {".s", assembly},
                                                                             {".sx", assembly},
                                                                             {".cu", cuda},
                                                                             {".hip", hip}}};
  for (const auto& [ending, kind] : endings) {
    if (path.ends_with(ending)) {
      return kind;
    }
  }
  return other;
}

bool is_gpu_source(std::string_view path) {
  return kind_of(path) == SourceKind::cuda || kind_of(path) == SourceKind::hip;
}

bool lists(const Component& component, SourceKind kind) {
  return std::ranges::any_of(component.sources,
                             [&](const Entry& source) { return kind_of(source.text) == kind; });
}

bool has_gpu_code(const Component& component) {
  return std::ranges::any_of(component.sources, is_gpu_source, &Entry::text);
}

}  // namespace kbuild
