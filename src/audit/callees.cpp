#include "audit/callees.hpp"

#include <algorithm>
#include <set>

namespace kbuild {
namespace {

// Another kernel is launched, not called, and has figures of its own.
std::set<std::size_t> reached_functions(const ImageCode& image, std::size_t start,
                                        bool through_data) {
  std::set<std::size_t> met{start};
  std::set<std::size_t> functions;
  for (std::vector<std::size_t> open{start}; !open.empty();) {
    const Piece& from = image.pieces.at(open.back());
    open.pop_back();
    for (const Piece::Reference& reference : from.references) {
      const Piece& to = image.pieces.at(reference.target);
      if ((to.is_code || through_data) && met.insert(reference.target).second &&
          !std::ranges::contains(image.kernels, reference.target, &KernelCode::piece)) {
        open.push_back(reference.target);
        if (to.is_code && !to.symbol.empty()) {
          functions.insert(reference.target);
        }
      }
    }
  }
  return functions;
}

}  // namespace

Callees callees_of(const ImageCode& image, const KernelCode& kernel) {
  if (!kernel.size) {
    return {};
  }
  const std::set<std::size_t> called = reached_functions(image, kernel.piece, false);
  Callees callees;
  for (const std::size_t function : reached_functions(image, kernel.piece, true)) {
    callees.exist = true;
    callees.size_behind_pointers +=
        called.contains(function) ? 0 : image.pieces[function].bytes.size();
  }
  return callees;
}

KernelResources with_callees(KernelResources kernel, const Callees& callees) {
  if (callees.exist && (kernel.stack > 0 || callees.size_behind_pointers > 0)) {
    kernel.spills.reset();
  }
  return kernel;
}

}  // namespace kbuild
