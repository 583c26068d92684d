#include "spec/flags.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/source_kind.hpp"
#include "support/json.hpp"

namespace kbuild {
namespace {

bool is_for_linker(const std::string& flag) {
  // These nvcc options only look like libraries.
  if (match(flag, "-l(ineinfo|to|toir|dir|ib|ink)(=.*)?")) {
    return false;
  }
  return match(flag,
               "(-Xcompiler[=,]|--compiler-options=)?(-[lL].*|-Wl,.*|-fuse-ld=.*|-rdynamic|"
               "--?shared|-static-lib.*|(-Xlinker|--linker-options|--library(-path)?|"
               "--?cudart)(=.*)?)")
      .has_value();
}

// The words of an entry that holds more than one flag, or an option and its value. A space within
// quotes, or within the value of a macro or a path, is the author's own business.
Strings separate_words(const std::string& flag) {
  const Strings words = split(flag, " ");
  if (words.size() < 2 || !flag.starts_with('-') || flag.find_first_of("\"'") < flag.find(' ') ||
      // nvcc splits such a list itself, and kbuild removes this option.
      match(flag, "(-X[a-z]+|--[a-z]+-options)=.*|(-t|--threads) [0-9]+")) {
    return {};
  }
  const bool has_second_flag = std::ranges::any_of(
      words.begin() + 1, words.end(),
      [](const std::string& word) { return match(word, "--?[A-Za-z].*").has_value(); });
  const bool has_own_value = match(words.front(), "-[DI].+|.*=.*").has_value();
  return has_second_flag || !has_own_value ? words : Strings{};
}

void check_entries(const Component& component, const std::vector<Entry>& flags,
                   std::vector<Entry>& remarks) {
  std::string previous;
  for (const Entry& flag : flags) {
    const bool forwarded = forwards_next_flag(previous);
    const Strings words = forwarded ? Strings{} : separate_words(flag.text);
    if (!words.empty()) {
      remarks.push_back(
          {.text = fmt::format("'{}' reaches the compiler as one argument; write {}", flag.text,
                               replace_all(Json(words).dump(), "\",\"", "\", \"")),
           .where = flag.where});
    } else if ((!forwarded || previous == "-Xcompiler") && is_for_linker(flag.text)) {
      remarks.push_back(
          {.text = fmt::format("'{}' has no effect: {}, and kbuild links "
                               "the vendor libraries that the code calls by itself",
                               flag.text,
                               component.module.empty() ? "no flag reaches the linker"
                                                        : "only link-flags reach the linker"),
           .where = flag.where});
    }
    previous = forwarded ? "" : flag.text;
  }
}

}  // namespace

void require_portable_flag(const Entry& flag) {
  if (flag.text == "native" ||
      match(flag.text, "(.*[=, ])?-[-a-z]*(arch|tune|cpu)[a-z]*=native([, ].*)?")) {
    throw Error(
        fmt::format("'{}' would make the result depend on the build machine", flag.text),
        {.where = flag.where, .hint = "name the instruction set or GPU, such as -march=x86-64-v3"});
  }
}

bool forwards_next_flag(const std::string& flag) {
  return match(flag, "-X[-a-z_]+|--[a-z]+-options|-mllvm").has_value();
}

bool asks_for_device_link(const Strings& gpu_flags) {
  bool relocatable = false;
  std::string previous;
  for (const std::string& flag : gpu_flags) {
    if (const auto value = match(previous + " " + flag,
                                 "(-rdc|--relocatable-device-code) (true|false)|"
                                 ".* (-rdc|--relocatable-device-code)=(true|false)")) {
      relocatable = contains(*value, "true");
    } else if (match(flag, "-dc|--device-c|-f(no-)?(gpu|cuda)-rdc")) {
      relocatable = !flag.starts_with("-fno-");
    }
    previous = flag;
  }
  return relocatable;
}

std::vector<Entry> flag_remarks(const Component& component) {
  std::vector<Entry> remarks;
  const auto check = [&](const std::vector<Entry>& flags, bool has_sources, std::string_view kind) {
    if (has_sources) {
      check_entries(component, flags, remarks);
    } else if (!flags.empty()) {
      remarks.push_back({.text = fmt::format("these flags have no effect: [{}] lists no {} file",
                                             component.name, kind),
                         .where = flags.front().where});
    }
  };
  // Torch's extension builder compiles C files as C++.
  const bool has_c = lists(component, SourceKind::c) && component.module.empty();
  const bool has_cxx =
      lists(component, SourceKind::cxx) || (lists(component, SourceKind::c) && !has_c);
  check(component.c_flags, has_c || lists(component, SourceKind::assembly), "C or assembly");
  check(component.gpu_flags, has_gpu_code(component), "GPU");
  const DeviceTraits* device = device_of(component.backend);
  for (const Entry& flag : component.gpu_flags) {
    if (device != nullptr && device->openmp_flag.empty() && match(flag.text, "-fopenmp(=.*)?")) {
      remarks.push_back({.text = openmp_advice, .where = flag.where});
    }
  }
  if (has_c && !component.cxx_flags.empty() && component.c_flags.empty()) {
    remarks.push_back({.text = fmt::format("cxx-flags do not reach C files; give those c-flags, "
                                           "under [{}] in kbuild.toml",
                                           component.name),
                       .where = component.cxx_flags.front().where});
    check_entries(component, component.cxx_flags, remarks);
  } else {
    check(component.cxx_flags, has_cxx, "C++");
  }
  return remarks;
}

}  // namespace kbuild
