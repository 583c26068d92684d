#include "variant/variant_name.hpp"

#include <array>
#include <tuple>

#include "platform/device.hpp"
#include "support/text.hpp"

namespace kbuild {
namespace {

using Kind = VariantName::Kind;

// "cpu", "cu130", "rocm714".
bool read_short_backend(const std::string& text, VariantName& name) {
  auto parts = match(text, "(rocm)(7)(14)");
  parts = parts ? parts : match(text, "(cu|rocm|xpu|cann)([0-9]+)([0-9])");
  name.backend = !parts ? text : replace_all(parts->front(), "cu", "cuda");
  name.toolkit = parts ? Version::parse((*parts)[1] + "." + (*parts)[2]) : std::nullopt;
  return name.toolkit || match(text, "cpu|metal|neuron|tpu");
}

// "cuda-13.0-cpython-3.9-abi3-x86_64-linux", where an SDK may lack the backend.
bool read_long_ending(const std::string& text, VariantName& name) {
  const auto parts =
      match(text, R"(((cpu|metal|neuron|tpu)-|(cuda|rocm|xpu|cann)-([0-9]+\.[0-9]+)-)?)"
                  R"(cpython-([0-9]+\.[0-9]+)-abi3(t?)-([^-]+-[^-]+))");
  const auto python = parts ? Version::parse((*parts)[4]) : std::nullopt;
  if (!python) {
    return false;
  }
  name.backend = (*parts)[1] + (*parts)[2];
  name.toolkit = Version::parse((*parts)[3]);
  name.python = *python;
  name.free_threaded = !(*parts)[5].empty();
  name.platform = (*parts)[6];
  return (name.kind == Kind::sdk || !name.backend.empty()) &&
         (!name.free_threaded || name.python >= Version(3, 15));
}

bool read_compiled(const std::string& text, VariantName& name) {
  const auto in_long = match(text, R"(-([0-9]+)\.([0-9]+)(-(cxx11|cxx98))?-(.*))");
  const auto parts = in_long ? in_long : match(text, "([0-9])([0-9]+)(-(cxx11|cxx98))?-(.*)");
  if (!parts) {
    return false;
  }
  name.version = Version::parse((*parts)[0] + "." + (*parts)[1]);
  name.cxx_abi = (*parts)[3];
  if (!name.version || (name.kind != Kind::torch && !name.cxx_abi.empty())) {
    return false;
  }
  if (in_long) {
    return read_long_ending((*parts)[4], name);
  }
  const auto ending = match((*parts)[4], "([^-]+)-([^-]+-[^-]+)");
  name.platform = ending ? ending->back() : "";
  return ending && read_short_backend(ending->front(), name);
}

bool agree(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() || first == second;
}

// Whether some system accepts both.
bool overlap(const VariantName& old, const VariantName& fresh) {
  if (!agree(old.backend, fresh.backend) || !agree(old.platform, fresh.platform) ||
      !agree(old.cxx_abi, fresh.cxx_abi)) {
    return false;
  }
  if (old.toolkit && fresh.toolkit) {
    const bool serves_later =
        device_of(backend_name.parse(old.backend).value_or(Backend::cpu)) != nullptr;
    if (serves_later ? old.toolkit->major() != fresh.toolkit->major()
                     : old.toolkit != fresh.toolkit) {
      return false;
    }
  }
  if (old.kind == Kind::stable_abi && fresh.kind == Kind::torch) {
    return old.version <= fresh.version;
  }
  return old.kind != fresh.kind || old.kind == Kind::stable_abi || old.version == fresh.version;
}

// The client's preference, lowest first, as far as it comes before the toolkit's version.
auto rank_by_framework(const VariantName& name) {
  const Version abi = name.kind == Kind::stable_abi ? *name.version : Version(0, 0);
  return std::tuple(name.kind, ~abi.major(), ~abi.minor(), !name.cxx_abi.empty(),
                    name.backend.empty());
}

}  // namespace

std::optional<VariantName> VariantName::parse(const std::string& name) {
  if (const auto words = match(name, "(torch.*)-cp3([0-9]{1,3})-([^-]+-[^-]+)")) {
    auto row = parse(words->front() + (name.starts_with("torch-") ? "-cpython-3.9-abi3-" : "-") +
                     words->back());
    if (row) {
      row->python = Version(3, std::stoul(words->at(1)));
      row->is_extension = true;
    }
    return row;
  }
  VariantName parts{.framework = name.starts_with("tvm-ffi")
                                     ? "tvm-ffi"
                                     : name.substr(0, name.find_first_of("-0123456789"))};
  const auto if_read = [&](Kind kind, const std::string& prefix, auto read) {
    VariantName result = parts;
    result.kind = kind;
    return name.starts_with(prefix) && read(name.substr(prefix.size()), result)
               ? std::optional(result)
               : std::nullopt;
  };
  if (const auto words = match(name, "(torch|mlx|sdk)-([a-z]+)|sdk")) {
    parts.kind = parts.framework == "sdk" ? Kind::python_sdk : Kind::python_only;
    parts.backend = words->back() == "universal" ? "" : words->back();
    return parts;
  }
  if (const auto words = match(name, "library-([^-]+)-([^-]+-[^-]+)")) {
    parts.kind = Kind::library;
    parts.platform = words->back();
    return read_short_backend(words->front(), parts) ? std::optional(parts) : std::nullopt;
  }
  return if_read(Kind::stable_abi, "torch-stable-abi", read_compiled)
      .or_else([&] { return if_read(Kind::torch, "torch", read_compiled); })
      .or_else([&] { return if_read(Kind::tvm_ffi, "tvm-ffi", read_compiled); })
      .or_else([&] { return if_read(Kind::sdk, "sdk-", read_long_ending); });
}

bool hides(const std::string& old, const std::string& fresh) {
  const auto first = VariantName::parse(old);
  const auto second = VariantName::parse(fresh);
  if (!first || !second || old == fresh || second->kind == Kind::library ||
      rank_by_framework(*first) > rank_by_framework(*second) || !overlap(*first, *second)) {
    return false;
  }
  if (rank_by_framework(*first) < rank_by_framework(*second)) {
    return true;
  }
  if (first->toolkit != second->toolkit) {
    return first->kind == Kind::stable_abi && first->toolkit > second->toolkit;
  }
  // Between equals, the client's choice is left to chance.
  return std::tie(first->free_threaded, second->python) <=
         std::tie(second->free_threaded, first->python);
}

}  // namespace kbuild
