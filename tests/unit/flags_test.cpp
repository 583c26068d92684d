#include "spec/flags.hpp"

#include "backend/backend.hpp"
#include "helpers.hpp"
#include "spec/option_files.hpp"

namespace kbuild {
namespace {

std::string remarks_on(const Strings& flags, const std::string& source = "k.cu") {
  Component table{.name = "kernel.k", .backend = Backend::cuda, .sources = {{.text = source}}};
  for (const std::string& flag : flags) {
    table.gpu_flags.push_back({.text = flag});
  }
  return join(texts_of(flag_remarks(table)), "\n");
}

}  // namespace

TEST_CASE("a flag for the linker, and two flags in one entry, get a remark") {
  for (const Strings& flags : std::vector<Strings>{{"-lcuda"},
                                                   {"-L/opt"},
                                                   {"-Wl,-z,now"},
                                                   {"-Xlinker", "-z"},
                                                   {"-Xcompiler", "-lgomp"},
                                                   {"--cudart=static"}}) {
    CHECK_THAT(remarks_on(flags), ContainsSubstring("has no effect"));
  }
  CHECK_THAT(remarks_on({"-Xcompiler -fPIC"}),
             ContainsSubstring(R"(write ["-Xcompiler", "-fPIC"])"));
  for (const char* flag : {"-DA=1 -DB", "-include a.h", "-O3 --use_fast_math",
                           "-gencode arch=compute_90,code=sm_90"}) {
    CHECK_THAT(remarks_on({flag}), ContainsSubstring("as one argument"));
  }
  CHECK_THAT(remarks_on({"-O3"}, "k.cpp"), ContainsSubstring("lists no GPU file"));
  CHECK(
      remarks_on({"-lineinfo", "-DA=unsigned int", R"(-DB="x -y")", "-DC=a - b", "-Imy folder",
                  "-Xcompiler", "-O2 -g", "-Xptxas=-v -O3", "-Xptxas", "-lineinfo", "--threads 4"})
          .empty());
}

TEST_CASE("the last flag decides whether device code is relocatable") {
  for (const Strings& flags : std::vector<Strings>{{"-rdc=true"},
                                                   {"-O3", "-rdc", "true"},
                                                   {"-dc"},
                                                   {"--relocatable-device-code=true"},
                                                   {"-fno-gpu-rdc", "-fgpu-rdc"}}) {
    CHECK(asks_for_device_link(flags));
  }
  for (const Strings& flags : std::vector<Strings>{
           {}, {"-rdc=true", "-rdc", "false"}, {"-DA=-rdc=true"}, {"-fgpu-rdc", "-fno-gpu-rdc"}}) {
    CHECK_FALSE(asks_for_device_link(flags));
  }
}

TEST_CASE("a device link gets the flags that shape its code, and no others") {
  CHECK(rocm_rules().device_link_flags(parse_arch_list("gfx942"),
                                       {"-DA", "-mllvm", "-x", "-lhipblas", "-Xarch_host", "-mavx",
                                        "-mcumode", "-mllvm", "-x"}) ==
        Strings{"--offload-arch=gfx942", "-mllvm", "-x", "-mcumode"});
}

TEST_CASE("any list of ROCm architectures becomes one that Clang takes, for the same GPUs") {
  auto random = seeded();
  const Strings ecc{"", ":sramecc+", ":sramecc-"};
  const Strings xnack{"", ":xnack+", ":xnack-"};
  for (int round = 0; round < 100; ++round) {
    Strings asked;
    for (auto left = 1 + (random() % 3); left > 0; --left) {
      const std::string& first = ecc[random() % 3];
      asked.push_back("gfx90a" + first + xnack[random() % 3]);
    }
    CAPTURE(asked);
    const Strings given = rocm_rules().cmake_architectures(parse_arch_list(join(asked, " ")));
    for (const std::string& name : given) {
      CHECK(name.contains("xnack") == given.front().contains("xnack"));
      CHECK(name.contains("sramecc") == given.front().contains("sramecc"));
    }
    for (const std::string gpu : {"gfx90a:sramecc+:xnack+", "gfx90a:sramecc+:xnack-",
                                  "gfx90a:sramecc-:xnack+", "gfx90a:sramecc-:xnack-"}) {
      const auto serves = [&](const std::string& name) {
        return std::ranges::all_of(split(name, ":"),
                                   [&](const auto& part) { return gpu.contains(part); });
      };
      CHECK(std::ranges::any_of(asked, serves) == std::ranges::any_of(given, serves));
    }
  }
}

TEST_CASE("an option file stands for its words") {
  const FileSet files{
      {"a", Blob("\xEF\xBB\xBF-O1\r\n\r\n'-DA=b c' -DD=\\\"e\\\" @../project/src/b")},
      {"b", Blob("-mavx2")},
      {"nvcc", Blob(R"(-DA='a' -DB=\"b,c\" -DD=\\\"d\\\" "-DE=e f")")},
      {"loop", Blob("@/project/src/loop")},
      {"native", Blob("-march=native")}};
  const auto expanded = [&](const Strings& texts) {
    std::vector<Entry> flags;
    for (const std::string& text : texts) {
      flags.push_back({.text = text});
    }
    return texts_of(with_option_files(flags, files));
  };
  CHECK(expanded({"@/project/src/a"}) == Strings{"-O1", "-DA=b c", "-DD=\"e\"", "-mavx2"});
  CHECK(expanded({"-optf", "/project/src/b,/project/src/b"}) == Strings{"-mavx2", "-mavx2"});
  CHECK(expanded({"-Xcompiler", "@/project/src/b"}) == Strings{"-Xcompiler=-mavx2"});
  CHECK(expanded({"-optf=/project/src/nvcc"}) ==
        Strings{"-DA='a'", R"(-DB=b\,c)", R"(-DD=\"d\")", "-DE=e f"});
  const Strings kept{"@absent", "-Xptxas", "-optf=/project/src/b", "-Xcompiler=@/project/src/a"};
  CHECK(expanded(kept) == kept);
  CHECK_THROWS_AS(expanded({"@/project/src/loop"}), Error);
  CHECK_THROWS_AS(expanded({"-Xcompiler=-O1,@/project/src/native"}), Error);
}

}  // namespace kbuild
