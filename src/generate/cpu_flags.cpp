#include "generate/cpu_flags.hpp"

#include "spec/flags.hpp"

namespace kbuild {

Strings extract_cpu_flags(const Machine& machine, Strings& flags) {
  const auto is_for_cpu = [&](const std::string& word) {
    return word != "-m64" && (match(word, machine.own_flags) || match(word, "-m(arch|cpu)=.*"));
  };
  Strings taken;
  Strings kept;
  std::string previous;
  for (const std::string& flag : flags) {
    const bool is_for_host =
        match(previous, "-Xcompiler|--compiler-options|-Xarch_host").has_value();
    const bool is_for_other = !is_for_host && forwards_next_flag(previous);
    previous = flag;
    const Strings parts = match(flag, "(-Xcompiler=|--compiler-options=)?(.*)").value();
    Strings words = is_for_host || !parts[0].empty() ? split(parts[1], ", ") : Strings{flag};
    if (is_for_other || std::ranges::none_of(words, is_for_cpu)) {
      kept.push_back(flag);
      continue;
    }
    std::ranges::copy_if(words, std::back_inserter(taken), is_for_cpu);
    std::erase_if(words, is_for_cpu);
    if (!words.empty()) {
      kept.push_back(parts[0] + join(words, ","));
    } else if (is_for_host) {
      kept.pop_back();
    }
  }
  flags = std::move(kept);
  return taken;
}

}  // namespace kbuild
