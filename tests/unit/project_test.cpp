#include "generate/card.hpp"
#include "helpers.hpp"

namespace kbuild {
namespace {

Folder project_with(const std::string& sources, std::map<std::string, std::string> files = {}) {
  files.emplace("build.toml", general_table + ("[torch]\nsrc = [" + sources + "]\n"));
  files.emplace("torch-ext/demo/__init__.py", "");
  return Folder(files);
}

std::string load_error(const Folder& folder) {
  return error_of([&] { load_project(folder.path()); });
}

}  // namespace

TEST_CASE("only listed files and glob matches are staged") {
  const Folder folder = project_with(R"("lib/**", "*.cpp", "a.cpp")", {{"a.cpp", ""},
                                                                       {"a.h", ""},
                                                                       {"sub/b.cpp", ""},
                                                                       {"lib/Core", ""},
                                                                       {"lib/x/y.h", ""},
                                                                       {"lib/.hidden", ""}});
  const Project project = load_project(folder.path());
  CHECK(keys_of(project.sources) == Strings{"a.cpp", "lib/Core", "lib/x/y.h"});
  CHECK(project.spec.binding.sources.size() == 3);
  CHECK_THAT(load_error(project_with(R"("*.cu")")), ContainsSubstring("matches no file"));
  CHECK_THAT(load_error(project_with(R"("torch-ext")")), ContainsSubstring("is a folder"));
}

TEST_CASE("a link may stay in the project but not leave it") {
  const Folder outside(std::map<std::string, std::string>{{"secret.h", ""}});
  for (const char* link : {"a.h", "torch-ext/demo/x.py", "torch-ext/demo/sub", "kbuild.toml"}) {
    const Folder folder = project_with(R"("*.h")", {{"b.h", "inside"}});
    fs::create_symlink(
        std::string_view(link).contains('.') ? outside.path() / "secret.h" : outside.path(),
        folder.path() / link);
    CHECK_THAT(load_error(folder), ContainsSubstring("leaves the project"));
  }
  const Folder folder = project_with(R"("**/*.h")", {{"real/b.h", "inside"}});
  fs::create_symlink("real", folder.path() / "alias");
  fs::create_symlink("..", folder.path() / "real/loop");
  CHECK(keys_of(load_project(folder.path()).sources) == Strings{"alias/b.h", "real/b.h"});
}

TEST_CASE("a spec reads the same in any line ending and Unicode encoding") {
  const Folder folder = project_with("");
  const Spec expected = load_project(folder.path()).spec;
  const std::string text = replace_all(read_file(folder.path() / "build.toml"), "\n", "\r\n");
  std::string utf16 = "\xFF\xFE";
  for (const char letter : text) {
    utf16 += {letter, '\0'};
  }
  for (const std::string& bytes : {"\xEF\xBB\xBF" + text, utf16, replace_all(text, "\n", "")}) {
    write_file(folder.path() / "build.toml", bytes);
    CHECK(load_project(folder.path()).spec == expected);
  }
}

TEST_CASE("a project has one spec and a Python package") {
  CHECK_THAT(load_error(project_with("", {{"build.yaml", ""}})), ContainsSubstring("has both"));
  const Folder folder = project_with("");
  fs::remove(folder.path() / "torch-ext/demo/__init__.py");
  CHECK_THAT(load_error(folder), ContainsSubstring("lacks torch-ext/demo/__init__.py"));
}

TEST_CASE("a package's file that the variant could not hold is refused") {
  CHECK_THAT(load_error(project_with("", {{"torch-ext/demo/caf\xE9.py", ""}})),
             ContainsSubstring("not valid UTF-8"));
  const Folder folder = project_with("", {{"torch-ext/demo/metadata.json", ""}});
  write_file(folder.path() / "build.toml",
             std::string(general_table) + "[torch]\npyext = ['py', 'json']");
  CHECK_THAT(load_error(folder), ContainsSubstring("would be replaced"));
}

TEST_CASE("a flake's overrides are named with what replaces them") {
  const Folder folder =
      project_with("", {{"flake.nix", "# torchVersions\npythonCheckInputs = x;"}});
  const Strings warnings = load_project(folder.path()).warnings;
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0],
             ContainsSubstring("pythonCheckInputs") && ContainsSubstring("test.depends"));
}

TEST_CASE("the card is filled in as Jinja would") {
  const Folder folder = project_with(
      "", {{"CARD.md",
            "## {{ repo_id }} {{ license }}\n{% if upstream %}\nno\n{% elif functions %}\n{{ "
            "functions[1] }}[0]\n{% endif %}\n"
            "{% for layer in layers %} - {{ layer }}\n{% endfor %}"},
           {"torch-ext/demo/__init__.py",
            "__all__ = [\n  'a',  # 'not' (this)\n  \"layers\", \"b\",\n]\nx = ['c']\n"},
           {"torch-ext/demo/layers.py",
            "class One(Base):\n    class Inner: pass\nclass Two:\n    pass\n"}});
  Project project = load_project(folder.path());
  project.spec.hub_repo_id = "me/demo";
  CHECK(render_card(project, find_extras(project).benchmarks) ==
        "## me/demo mit\nb[0]\n - One\n - Two\n");
}

}  // namespace kbuild
