"""Equal ops ids mean equal digests."""

import json
import random

import pytest
from harness import CPU, GENERAL, PLAIN, kernel, returning, run_python

NOARCH = {
    "build.toml": GENERAL + '[torch-noarch]\npyext = ["py", "txt"]\n',
    "torch-ext/demo/__init__.py": "",
}
ZIPPED = NOARCH["build.toml"].replace("edition = 5", 'edition = 6\nbuild-layout = "zip"')
LIBRARY = {
    "build.toml": GENERAL + "[library]\n" + kernel("k", "cpu", ["k.c"]),
    "k.c": "int answer(void) { return 1; }\n",
}
SETTINGS = [
    "# a comment\n",
    '[[check.ignore]]\nname = "digest"\nreason = "one"\n',
    '[[check.ignore]]\nname = "digest"\nreason = "another"\n',
]


def change_at_random(chosen, project, files):
    """Gives options for the next build, and whether its id must be the previous one."""
    source = list(files)[-1]
    kind = chosen.choice(["readme", "commit", "sha", "text", "settings", "mode", "pin", "option"])
    if kind == "readme":
        project.write({"README.md": str(chosen.random())})
    elif kind == "commit":
        project.commit()
    elif kind == "sha":
        return [f"--kernel-sha={chosen.randbytes(20).hex()}", "--kernel-dirty"], True
    elif kind == "text":
        name = chosen.choice(["build.toml", source])
        project.write({name: files[name] + "\n" * chosen.randrange(2)})
    elif kind == "settings":
        project.write({"kbuild.toml": chosen.choice(SETTINGS)})
    elif kind == "mode":
        (project.path / source).chmod(chosen.choice([0o644, 0o755]))
    elif kind == "pin":
        lock = json.loads((project.path / "kbuild.lock").read_text())
        project.write({"kbuild.lock": json.dumps(lock, indent=chosen.randrange(4))})
    else:
        return [chosen.choice(["--debug", "--plain", "--keep-temps", "--runner=none"])], False
    return [], kind in ("readme", "commit", "pin")


@pytest.mark.parametrize(
    ("files", "variant"),
    [(NOARCH, "torch-cpu"), ({**NOARCH, "build.toml": ZIPPED}, "torch-cpu"), (LIBRARY, PLAIN)],
    ids=["files", "zip", "library"],
)
def test_equal_ids_mean_equal_digests(project, files, variant):
    chosen = random.Random(files["build.toml"])
    project.write(files).build(variant)
    previous, digests = project.metadata(variant)["id"], {}
    for _ in range(30):
        options, keeps_id = change_at_random(chosen, project, files)
        project.build(variant, *options)
        metadata = project.metadata(variant)
        assert digests.setdefault(metadata["id"], metadata["digest"]) == metadata["digest"]
        assert not (keeps_id and previous) or metadata["id"] == previous
        previous = metadata["id"] if keeps_id or not options else None
    assert 3 < len(digests) < 25


def test_kept_temporaries_make_another_build(project):
    """Through assembly text, the HIP compiler makes other bytes."""
    variant = "library-rocm72-x86_64-linux"
    source = "#include <hip/hip_runtime.h>\n__global__ void k(int* x) { *x = 1; }\n"
    project.library(kernel("k", "rocm", ["k.hip"], rocm_archs=["gfx942"]), {"k.hip": source})
    usual = project.build(variant)["variants"][0]["id"]
    assert project.build(variant, "--keep-temps")["variants"][0]["id"] != usual
    assert project.json("verify")["ok"]


def test_builds_at_two_commits_share_a_process(project):
    project.write(NOARCH).commit()
    project.build("torch-cpu", "--out=../first/build")
    project.write({"README.md": ""}).commit()
    project.build("torch-cpu", "--out=../second/build")
    code = """
        import kernels, pathlib
        first, second = (
            kernels.get_local_kernel(pathlib.Path(name), backend="cpu")
            for name in ("first", "second")
        )
        print(first is second)
    """
    assert run_python(code, cwd=project.path.parent) == "True\n"


STABLE_BINDING = """
#include <torch/csrc/stable/library.h>
#include "registration.h"
void boxed(StableIValue* stack, uint64_t, uint64_t) { stack[0] = 42; }
STABLE_TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) { ops.def("answer() -> int"); }
STABLE_TORCH_LIBRARY_IMPL_EXPAND(TORCH_EXTENSION_NAME, CompositeExplicitAutograd, ops) {
  ops.impl("answer", &boxed);
}
// TORCH_EXTENSION_NAME in a comment is no use of it.
REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""
CLASSIC_BINDING = """
#include <torch/library.h>
#include "registration.h"
TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) { ops.def("answer() -> int"); }
TORCH_LIBRARY_IMPL_EXPAND(TORCH_EXTENSION_NAME, CompositeExplicitAutograd, ops) {
  ops.impl("answer", [] { return int64_t{42}; });
}
REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""


def with_binding(project, binding):
    files = {"k.cpp": returning(1), "torch-ext/binding.cpp": binding}
    files["torch-ext/demo/__init__.py"] = "from ._ops import ops\n"
    return project.torch(kernel("k", "cpu", ["k.cpp"]), files)


@pytest.mark.parametrize("binding", [STABLE_BINDING, CLASSIC_BINDING], ids=["stable", "classic"])
def test_the_id_comes_from_the_link(project, binding):
    with_binding(project, binding).build(CPU, "--out=../first/build")
    project.edit("torch-ext/demo/__init__.py", "ops\n", "ops  # edited\n")
    assert project.build(CPU)["compiles"]["run"] == 0
    project.edit("k.cpp", "1", "2")
    assert project.build(CPU, "--out=../second/build")["compiles"]["run"] == 1
    code = """
        import kernels, pathlib
        for name in ("first", "second"):
            ops = kernels.get_local_kernel(pathlib.Path(name), backend="cpu").ops
            print(ops.name, ops.answer())
    """
    first, one, second, other = run_python(code, cwd=project.path.parent).split()
    assert first != second
    assert one == other == "42"


def test_the_stable_macros_compile_with_the_oldest_classes(project):
    assert with_binding(project, STABLE_BINDING).build("torch29-cxx11-cpu-*")["variants"]


@pytest.mark.parametrize(
    "more",
    [
        "const char* name = STRINGIFY(TORCH_EXTENSION_NAME);",
        "STABLE_TORCH_LIBRARY_EXPAND(CONCAT(TORCH_EXTENSION_NAME, _more), ops) {}",
        "#ifndef TORCH_EXTENSION_NAME\n#error\n#endif",
        "STABLE_TORCH_LIBRARY_IMPL_EXPAND(aten, CPU, ops) {}",
    ],
)
def test_any_other_use_of_the_macros_gets_the_id_itself(project, more):
    with_binding(project, f"{STABLE_BINDING}{more}\n").build(CPU)
    project.edit("torch-ext/demo/__init__.py", "ops\n", "ops  # edited\n")
    assert project.build(CPU)["compiles"]["run"] == 1
