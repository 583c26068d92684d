#include "generate/core_metadata.hpp"
#include "helpers.hpp"
#include "porting/toml_text.hpp"
#include "porting/type_aliases.hpp"
#include "release/import_hooks.hpp"
#include "spec/licenses.hpp"
#include "toolchain/layer.hpp"
#include "variant/catalog.hpp"

namespace kbuild {

TEST_CASE("the name of a variant for one Python reads back") {
  const Recipes recipes = builtin_recipes();
  for (Target target : builtin_catalog().targets) {
    for (const Version& python : target.release.pythons) {
      target.python = python;
      if (target.compute.name == "rocm100") {
        target.compute.name_after(Version(7, 16));  // It needs the long form.
      }
      const VariantName name = VariantName::parse(target.name()).value();
      CHECK(name.is_extension);
      CHECK(name.python == python);
      CHECK(name.version == target.release.version);
      CHECK(name.toolkit.value_or(Version(0, 0)) == target.compute.version);
      CHECK(recipes.contains(target.layers().back()));
    }
  }
}

TEST_CASE("licence files are known by their names") {
  for (const char* name : {"LICENSE", "licence.TXT", "LICENSE-2.0", "LICENSE.APACHE", "COPYING.md",
                           "UNLICENSE", "LICENSES/MIT.txt"}) {
    CHECK(is_license_file(name));
  }
  for (const char* name : {"license_check.py", "notice.h", "licensed", "docs/LICENSE"}) {
    CHECK_FALSE(is_license_file(name));
  }
}

TEST_CASE("a type's other names give way to what they stand for") {
  TypeAliases aliases;
  aliases.read(
      "#define PAIR  std::tuple<Tensor, Count>  // Both.\n#define CALL(x) int\n"
      "using Tensor = at::Tensor;\ntypedef unsigned long Count;\nusing namespace at;\n"
      "typedef struct { int a; } Plan;\nusing Real = float;\n#define A B\n#define B A\n");
  aliases.read("typedef double Real;\nusing Tensor = at::Tensor;");
  CHECK(aliases.expanded("const PAIR&") == "const std::tuple<at::Tensor, unsigned long>&");
  for (const char* same : {"Real", "CALL", "Plan", "a", "at", "other::Count", "A"}) {
    CHECK(aliases.expanded(same) == same);
  }
}

TEST_CASE("a line is added after a module's prologue and before its code") {
  const Strings docstrings{"", "'a\\'b'\n", "r\"\"\"\nimport x # '\n\"\"\"  # \"\r\n",
                           "('a'\n'b')\n"};
  const Strings more{"\n", "# it's (\n", "from __future__ import annotations\r\n",
                     "from \\\n __future__ import (  # )\n division,\n)\n"};
  const Strings code{"", "from . import x\n", "import __future__\n", "from a import __future__\n"};
  std::mt19937 random = seeded();
  for (int round = 0; round < 300; ++round) {
    const auto any_of = [&](const Strings& choices) { return choices[random() % choices.size()]; };
    std::string prologue = any_of({"", "\xEF\xBB\xBF", "#!python\n\n"}) + any_of(docstrings);
    while (random() % 3 != 0) {
      prologue += any_of(more);
    }
    CHECK(end_of_python_prologue(prologue + any_of(code)) == prologue.size());
  }
}

TEST_CASE("any text stays text in a written spec and in a wheel's metadata") {
  std::mt19937 random = seeded();
  for (int round = 0; round < 300; ++round) {
    const std::string text = "x" + random_text(random, "a \"'\\#[]=:\n\t.\x7f", 120);
    const Node table = toml(toml_table("[t]", {{text, {{"list", {text, text}}}}}));
    CHECK(table.require("t").require(text).texts_at("list") == Strings{text, text});

    CoreMetadata metadata("demo", "1");
    metadata.add("Summary", text);
    metadata.description = text;
    const CoreMetadata read(metadata.text());
    CHECK(read.fields == metadata.fields);
    CHECK(read.description == text);
  }
}

}  // namespace kbuild
