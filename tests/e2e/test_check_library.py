"""What the dynamic loader, Python or Torch would refuse in a library, and code left serial."""

import struct

import pytest
from auditing import INIT, LOAD, findings, summary
from harness import BINDING, CPU, PLAIN, kernel

IMPORTING = {INIT: "from ._ops import ops"}
HEADERS = '#include <torch/csrc/stable/library.h>\n#include "registration.h"\n'
INIT_FUNCTION = "CONCAT(PyInit_, TORCH_EXTENSION_NAME)"


def extension(project, binding=BINDING, source="", **keys):
    files = {"k.cpp": source, "torch-ext/binding.cpp": binding, **IMPORTING}
    return project.torch(kernel("k", "cpu", ["k.cpp"], include=["torch-ext"], **keys), files)


def refusal_of_client(project, check):
    project.write({"kbuild.toml": f'[[check.ignore]]\nname = "{check}"\nreason = "test"\n'})
    project.build(CPU)
    (finding,) = findings(project, *LOAD, status=1)
    return finding["message"]


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("int unrelated;", "defines no PyInit_"),
        ('extern "C" void PyInit_other() {}', "defines PyInit_other, not PyInit__demo_cpu_"),
        (f"void {INIT_FUNCTION}() {{}}", 'not extern "C"'),
        (
            f'extern "C" [[gnu::visibility("hidden")]] void {INIT_FUNCTION}() {{}}'
            f"\nauto kept = {INIT_FUNCTION};",
            "hides its PyInit_",
        ),
    ],
)
def test_a_library_that_python_cannot_import(project, binding, message):
    extension(project, '#include "registration.h"\n' + binding)
    (finding,) = project.build(CPU, status=1)["findings"]
    assert finding["check"] == "module-init" and message in finding["message"]
    project.write(
        {
            INIT: "from .a import ops",
            "torch-ext/demo/a.py": "from . import (\n  _ops,\n)\nops = _ops.ops",
        }
    )
    assert summary(project.build(CPU, status=1)["findings"]) == [("module-init", "error")]
    (project.path / "torch-ext/demo/a.py").unlink()
    project.write({INIT: "# It could open the library with ctypes."})
    assert summary(project.build(CPU)["findings"]) == [("module-init", "warning")]


def test_static_tls(project):
    def with_tls(size, model):
        source = f"thread_local char room[{size}];\nchar* use() {{ return room; }}"
        return extension(project, source=source, cxx_flags=[f"-ftls-model={model}"])

    assert with_tls(4096, "global-dynamic").build(CPU)["findings"] == []
    assert with_tls(64, "initial-exec").build(CPU)["findings"] == []
    found = with_tls(1024, "initial-exec").build(CPU)["findings"]
    assert summary(found) == [("static-tls", "warning")]
    found = with_tls(4096, "initial-exec").build(CPU, status=1)["findings"]
    assert summary(found) == [("static-tls", "error")]
    assert "static TLS" in refusal_of_client(project, "static-tls")


def test_a_foreign_library_that_the_loader_refuses(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""}).build(PLAIN)
    library = project.shared_object(PLAIN)
    sound = library.read_bytes()
    stack, aarch64 = struct.pack("<II", 0x6474E551, 6), struct.pack("<H", 183)
    for damaged, check in [
        (sound.replace(stack, struct.pack("<II", 0x6474E551, 7)), "executable-stack"),
        (sound[:18] + aarch64 + sound[20:], "loader"),
    ]:
        library.write_bytes(damaged)
        project.kbuild("hash")
        assert [finding["check"] for finding in findings(project)] == [check]


def test_fixed_namespaces_are_read_from_the_binary(project):
    fixed = """
        #define HIDDEN behind_a_macro
        STABLE_TORCH_LIBRARY(HIDDEN, m) {}
        STABLE_TORCH_LIBRARY_IMPL_EXPAND(TORCH_EXTENSION_NAME, CPU, m) {}
        namespace inner { STABLE_TORCH_LIBRARY_FRAGMENT(piece_2, m) {} }
        #if 2 < 1
        STABLE_TORCH_LIBRARY(never_compiled, m) {}
        #endif
    """
    own = """
        #define OURS TORCH_EXTENSION_NAME
        STABLE_TORCH_LIBRARY(TORCH_EXTENSION_NAME, m) {}
        STABLE_TORCH_LIBRARY_FRAGMENT(OURS, m) {}
        STABLE_TORCH_LIBRARY_IMPL(aten, CPU, m) {}
    """
    found = extension(project, HEADERS + own + BINDING, HEADERS + fixed).build(CPU)["findings"]
    assert summary(found) == [("op-namespace", "warning")] * 2
    assert {x["message"].split("'")[1] for x in found} == {"behind_a_macro", "piece_2"}


def test_two_blocks_for_one_namespace(project):
    def twice(macro):
        block = f"{macro}(TORCH_EXTENSION_NAME, m) {{}}"
        return f"{BINDING}namespace a {{ {block} }}\nnamespace b {{ {block} }}"

    found = extension(project, HEADERS + twice("STABLE_TORCH_LIBRARY_EXPAND")).build(CPU)[
        "findings"
    ]
    assert summary(found) == [("duplicate-library", "warning")]
    extension(project, "#include <torch/library.h>\n" + twice("TORCH_LIBRARY_EXPAND"))
    assert summary(project.build(CPU, status=1)["findings"]) == [("duplicate-library", "error")]
    assert "Only a single TORCH_LIBRARY" in refusal_of_client(project, "duplicate-library")


PRAGMA = "#pragma omp parallel for"


@pytest.mark.parametrize(
    ("source", "text", "flags", "is_serial"),
    [
        ("k.cpp", "at::parallel_for(0, n, 1, f);", {}, True),
        ("k.cpp", "using namespace at; parallel_reduce(0, n, 1, 0, f, g);", {}, True),
        ("k.cpp", '_Pragma("omp parallel")', {}, True),
        ("k.cpp", PRAGMA, {"cxx_flags": ["-fopenmp-simd"]}, True),
        ("k.cpp", PRAGMA, {"cxx_flags": ["-fopenmp", "-fno-openmp"]}, True),
        ("k.cu", PRAGMA, {"cxx_flags": ["-fopenmp"]}, True),
        ("k.c", PRAGMA, {"cxx_flags": ["-fopenmp"]}, True),
        ("k.cpp", PRAGMA, {"cxx_flags": ["-fopenmp"]}, False),
        ("k.cpp", PRAGMA, {"cxx_flags": ["@/project/src/flags.txt"]}, False),
        ("k.cu", PRAGMA, {"cuda_flags": ["-Xcompiler=-O2,-fopenmp"]}, False),
        ("k.cu", PRAGMA, {"cuda_flags": ["--compiler-options", "-fopenmp"]}, False),
        ("k.cpp", f"// {PRAGMA}\n#pragma omp simd", {}, False),
        (
            "k.cpp",
            "torch::stable::parallel_for(f); tbb::parallel_for(f); q.parallel_for(f);",
            {},
            False,
        ),
    ],
)
def test_parallel_code_without_openmp(project, source, text, flags, is_serial):
    files = {source: '#include "loop.h"', "loop.h": "\n" + text, "unused.h": PRAGMA}
    files["flags.txt"] = "-O2\n-fopenmp\n"
    project.library(kernel("k", "cuda", list(files), **flags), files)
    found = [(x["check"], x["severity"], x["file"], x["line"]) for x in findings(project)]
    assert found == [("openmp", "warning", "loop.h", 2)] * is_serial


def test_a_header_that_only_the_table_with_openmp_uses(project):
    header = f"""
        template <class F> void spread(F f) {{\n{PRAGMA}\nfor (int i = 0; i < 9; ++i) f(i); }}
        template <class F> void wrapped(F f) {{ spread(f); }}
        void fast();
    """
    tables = kernel("fast", "cpu", ["fast.cpp", "loop.h"], cxx_flags=["-fopenmp"])
    files = dict.fromkeys(("fast.cpp", "plain.cpp"), '#include "loop.h"\nvoid f() { fast(); }')
    project.library(tables + kernel("plain", "cpu", ["plain.cpp"]), {**files, "loop.h": header})
    assert findings(project) == []
    project.edit("plain.cpp", "fast()", "wrapped(g)")
    (finding,) = findings(project)
    assert "[kernel.plain] lack -fopenmp" in finding["message"]
