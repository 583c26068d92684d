#include "helpers.hpp"
#include "spec/upgrade.hpp"

namespace kbuild {
namespace {

std::string spec_with(const std::string& rest) { return general_table + rest; }

std::string cuda_kernel(const std::string& keys) {
  return spec_with("[torch]\n[kernel.k]\nbackend = \"cuda\"\ndepends = []\nsrc = []\n" + keys);
}

std::string mistake_in(const std::string& text) {
  return error_of([&] { read_spec(toml(text)); });
}

}  // namespace

TEST_CASE("TOML and YAML read into the same spec") {
  const Spec spec = read_spec(yaml(R"(
general: {name: demo, edition: 5, version: 1, license: MIT, backends: [rocm, cuda, cpu]}
torch:
  minver: 2.10
kernel:
  k: &shared {backend: cuda, depends: [], src: [./a/../k.cu], cuda-capabilities: [9.0, 10.0f]}
  other:
    <<: *shared
    src: []
)"));
  CHECK(spec == read_spec(toml(spec_with(R"([torch]
minver = "2.10"
[kernel.other]
backend = "cuda"
depends = []
src = []
cuda-capabilities = ["9.0", "10.0f"]
[kernel.k]
backend = "cuda"
depends = []
src = ["k.cu"]
cuda-capabilities = ["10.0f", "9.0"]
)"))));
  CHECK(spec.torch_versions.min == Version(2, 10));
  CHECK(texts_of(spec.kernels.at(0).archs) == Strings{"9.0", "10.0f"});
}

TEST_CASE("a mistake gets its file, line, a caret and a suggestion") {
  CHECK(mistake_in(cuda_kernel("cuda-flgas = []\n")) ==
        "build.toml:12:1: error: unknown key 'cuda-flgas' in [kernel.k]\n"
        "   12 | cuda-flgas = []\n"
        "      | ^\n"
        "hint: did you mean 'cuda-flags'?\n");
  CHECK(error_of([] { read_spec(yaml("general:\n  {name: é, bakends: [cpu], edition: 5}\n")); }) ==
        "build.yaml:2:13: error: unknown key 'bakends' in [general]\n"
        "    2 |   {name: é, bakends: [cpu], edition: 5}\n"
        "      |             ^\n"
        "hint: did you mean 'backends'?\n");
}

TEST_CASE("each kind of mistake is named") {
  const auto sixth = [](const std::string& rest) {
    return replace_all(spec_with(rest), "edition = 5", "edition = 6");
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {cuda_kernel("include = [\"../x\"]"), "leaves the project"},
      {cuda_kernel("include = [\"/usr/include\"]"), "leaves the project"},
      {cuda_kernel("include = ['a\\b']"), "write 'a/b'"},
      {cuda_kernel("include = \"x\""), "put it in brackets"},
      {cuda_kernel("cuda-minver = 12.80"), "put it in quotes: \"12.80\""},
      {cuda_kernel("cuda-capabilities = [\"gfx942\"]"), "not a CUDA architecture"},
      {cuda_kernel("cuda-capabilities = []"), "remove the key"},
      {cuda_kernel("rocm-archs = [\"gfx942\"]"), "not a key of a cuda kernel"},
      {cuda_kernel("cxx-flags = [\"-march=native\"]"), "depend on the build machine"},
      {cuda_kernel("cuda-flags = [\"-Xcompiler=-O2,-mtune=native\"]"),
       "depend on the build machine"},
      {cuda_kernel(R"(cuda-flags = ["a\nb"])"), "line breaks"},
      {cuda_kernel("src = []"), "invalid TOML"},
      {cuda_kernel("include\u00A0= []"), "no-break spaces"},
      {cuda_kernel("include = [\u201Cx\u201D]"), "typographic quotes"},
      {"```toml\n" + cuda_kernel("```"), "Markdown"},
      {spec_with(""), "no framework table"},
      {spec_with("[torch]\n[torch-noarch]"), "cannot stand beside"},
      {spec_with("[torch]\npyext = [\".json\"]"), "without a dot"},
      {spec_with("[torch]\nminver = \"2.13\"\nmaxver = \"2.9\""), "maxver is below minver"},
      {spec_with("python-depends = [\"einop\"]\n[torch]"), "did you mean 'einops'?"},
      {spec_with("kernel-depends = [{repo-id = \"a/b\"}]\n[torch]"), "exactly one of"},
      {spec_with("upstream = \"example.org\"\n[torch]"), "not a git URL"},
      {replace_all(spec_with("[torch]"), "demo", "my_kernel"), "did you mean 'my-kernel'?"},
      {replace_all(spec_with("[torch]"), "edition = 5", "edition = 7"), "unknown edition 7"},
      {spec_with("build-layout = 'zip'\n[torch]"), "needs edition 6"},
      {spec_with("[mlx-noarch]"), "needs edition 6"},
      {spec_with("[torch]\n[kernel.k]\nlanguage = 'cpp-cpu'"), "set edition = 6"},
      {sixth("[torch]\n[kernel.k]\nbackend = 'cuda'"), R"(language = "cpp-cuda")"},
      {sixth("[torch]\n[kernel.k]\nlanguage = 'cpp-cude'"), "did you mean 'cpp-cuda'?"},
      {sixth("[torch]\n[kernel.k]\nlanguage = 'cpp-cpu'\nhip-flags = []"), R"(is "cpp-rocm")"},
      {sixth("[torch]\n[kernel.k]\nlanguage = 'rust-cpu'\ncargo-manifest = 'a'\nsrc = []"),
       "needs the framework [tvm-ffi]"},
      {sixth("[tvm-ffi]\n[kernel.k]\nlanguage = 'rust-cpu'\nsrc = []"), "lacks 'cargo-manifest'"},
      {sixth("[mlx-noarch]"), "for Metal alone"},
      {sixth("build-layout = 'tar'\n[torch]"), "unknown layout"},
      {sixth("build-layout = 'zip'\n[library]"), "no Python package"},
      {replace_all(spec_with("[torch]"), "license = \"MIT\"", ""), "lacks 'license'"},
      {replace_all(spec_with("[torch.stable-abi]"), "edition = 5", ""), "needs edition 5"}};
  for (const auto& [text, message] : cases) {
    CHECK_THAT(mistake_in(text), ContainsSubstring("build.toml:") && ContainsSubstring(message));
  }
  CHECK(mistake_in(cuda_kernel("cxx-flags = [\"-march=x86-64-v3\", \"-DMODE=native\"]")) ==
        "no error");
}

TEST_CASE("TOML that breaks the parser's own assumptions is an ordinary mistake") {
  for (const char* text : {"[)torch]", "[[=]]", "a = [}", "a = 1979-05-27T:", "a = 1é", "é = 1"}) {
    CHECK_THAT(mistake_in(text), ContainsSubstring("invalid TOML"));
  }
}

TEST_CASE("YAML that cannot mean one thing is refused") {
  CHECK_THAT(error_of([] { yaml("a: 1\na: 2"); }), ContainsSubstring("stands twice"));
  CHECK_THAT(error_of([] { yaml("a: 1\n---\nb: 2"); }), ContainsSubstring("second YAML document"));
  CHECK_THAT(error_of([] { yaml("a: &a [*a]"); }), ContainsSubstring("expands to over"));
}

TEST_CASE("old editions keep their meaning and comments when upgraded") {
  const std::vector<std::pair<int, std::string>> specs{
      {1, R"([general] # kept
name = "old_name"
[torch]
universal = false # kept too
[kernel.k]
language = "cuda-hipify"
depends = ["torch"]
src = ["k.cu"]
rocm-archs = [
  "gfx942", # and this
]
)"},
      {2, R"([general] # kept
name = "old_name"
universal = true # kept too
cuda-minver = "12.8"
python-depends = ["einops", "nvidia-cutlass-dsl"] # and this
)"},
      {3,
       "# kept\r\ngeneral.name = \"old-name\" # kept too\r\ngeneral.backends = [\"cpu\"] # and "
       "this"},
      {4, replace_all(spec_with("[torch] # kept\n# kept too\n# and this"), "edition = 5", "")},
      {5, spec_with("[torch] # kept too\n[kernel.backend]\n'backend' = 'cpu' # and this\nsrc = "
                    "[]\ndepends = []")}};
  for (const auto& [edition, text] : specs) {
    REQUIRE(edition_of(toml(text)) == edition);
    const std::string upgraded = upgrade_spec(toml(text), false);
    CHECK(edition_of(toml(upgraded)) == 6);
    CHECK(read_spec(toml(upgraded)) == read_spec(toml(text)));
    CHECK_THAT(upgraded, ContainsSubstring("# kept too") && ContainsSubstring("# and this"));
  }
  const Spec first = read_spec(toml(specs[0].second));
  CHECK(first.name == "old-name");
  CHECK(first.module == "old_name");
  CHECK(first.backends == std::vector{Backend::cuda, Backend::rocm});
  CHECK(texts_of(first.kernels.at(1).archs) == Strings{"gfx942"});
  const Spec second = read_spec(toml(specs[1].second));
  CHECK(second.depends.python == Strings{"einops"});
  CHECK(second.backend_depends.at(Backend::cuda).python == Strings{"nvidia-cutlass-dsl"});
  CHECK(second.sdk_versions.at(Backend::cuda).min == Version(12, 8));

  CHECK(upgrade_spec(yaml("general:\n  name: ab # kept\n  version: 2\n  license: MIT\n  backends: "
                          "[cpu]\ntorch:\n"),
                     true) ==
        "general:\n  name: ab # kept\n  edition: 6\n  version: 2\n  license: MIT\n  backends: "
        "[cpu]\ntorch:\n");
  CHECK(
      read_spec(yaml(upgrade_spec(
                    yaml("general:\n  name: ab\n  universal: true\n  cuda-minver: 12.8\n"), true)))
          .sdk_versions.at(Backend::cuda)
          .min == Version(12, 8));
  CHECK_THAT(
      error_of([] { upgrade_spec(toml(R"(general = {name = "ab", backends = ["cpu"]})"), false); }),
      ContainsSubstring("cannot rewrite"));
}

TEST_CASE("kbuild.toml takes only pinned dependencies and plain requirements") {
  const auto mistake = [](const std::string& text) {
    return error_of([&] { read_settings(toml(text)); });
  };
  CHECK_THAT(mistake("[dependency.a]\ngit = \"https://example.org/a\"\ncommit = \"v1\""),
             ContainsSubstring("whole commit id"));
  CHECK_THAT(mistake("[dependency.a]\nurl = \"https://example.org/a.zip\""),
             ContainsSubstring("lacks 'sha256'"));
  CHECK_THAT(mistake("[dependency.a]\nurl = \"file:///etc/passwd\""),
             ContainsSubstring("not an http"));
  CHECK_THAT(mistake("[test]\ndepends = [\"--index-url=x\"]"),
             ContainsSubstring("not a package requirement"));
  CHECK_THAT(mistake("version = 2\n[future]"), ContainsSubstring("upgrade kbuild"));
  CHECK_THAT(mistake("[library]\nfile-name = '../a.so'"),
             ContainsSubstring("not a library's file name"));
  CHECK_THAT(mistake("[library]\nfile-name = 'a{gpu}.so'"), ContainsSubstring("{toolkit}"));
  CHECK_THAT(mistake("[kernel.k]\nc-flags = ['-march=native']"),
             ContainsSubstring("build machine"));
  CHECK(read_settings(toml("[test]\ndepends = [\"numpy>=2,<3\", \"a[b]\"]")).test_depends.size() ==
        2);
}

}  // namespace kbuild
