"""A speed-up gives the compiler's own bytes, or says why it stays off."""

import json
import shutil

import pytest
from differential import SPEEDUPS, compare
from harness import CUDA, PLAIN, ROCM, ROOT, failing_once, gpu_source, kernel, returning, snapshot
from unfriendly import BALLAST, Program

LIBRARY_CUDA = "library-cu130-x86_64-linux"


@pytest.mark.parametrize(
    ("backend", "seed", "tricks"),
    [
        ("cpu", 0, ["counter", "closed-target", "own-text", "pasted-probe"]),
        ("cuda", 0, ["torch-adl", "implicit-names", "per-architecture"]),
        ("cuda", 3, ["number-beside-file", "unmarked-definitions", "unroll-by-constant"]),
        ("rocm", 0, ["torch-adl", "torch-using", "per-architecture"]),
    ],
)
def test_unfriendly_programs_equal_plain(project, backend, seed, tricks):
    taken, differing = compare(project, Program(backend, seed, tricks))
    assert differing == []
    assert taken >= set(SPEEDUPS[backend])


def explained(project, variant, *options):
    """What --explain says of a fast build that equals the plain one."""
    text = project.kbuild("build", "--variant", variant, "--explain", *options).stderr
    project.build(variant, *options, "--plain", "--out", "../plain")
    plain = project.path.parent / "plain" / variant
    assert snapshot(project.path / "build" / variant) == snapshot(plain)
    return text


@pytest.mark.parametrize(
    ("header", "ending", "flags", "reason"),
    [
        ("#pragma pack(push, 1)", "", [], "would forget '#pragma pack(push, 1)'"),
        ('_Pragma("GCC optimize(0)")', "", [], "would forget '#pragma GCC optimize"),
        ('#pragma GCC diagnostic ignored "-Woverflow"', "char c = 999;", [], "against -Woverflow"),
        ("#undef NDEBUG", "", [], "would forget '#undef NDEBUG'"),
        ('[[gnu::optimize("O0")]] inline void f() {}', "", [], "the attribute optimize"),
        ("__attribute__((constructor(200))) static void f() {}", "", [], "attribute constructor"),
        ("", "#ifndef AGAIN\n#define AGAIN\n#include __FILE__\n#endif\n", [], "the rest does not"),
        ("", "", ["-Wp,-include,/project/src/k.h"], "of the option -Wp,"),
        ("", "", ["-Wunused-macros"], "of the option -Wunused-macros"),
    ],
)
def test_precompiled_headers_stay_off(project, header, ending, flags, reason):
    source = '#include "k.h"\n#ifndef AGAIN\n'
    source += returning("sizeof(Block) + VALUE", "struct Block { char a; int b; };")
    source += f"#endif\n{ending}"
    files = {"k.h": f"#pragma once\n{BALLAST}{header}\n"}
    project.library(kernel("k", "cpu", ["k.cpp", "k.h"], cxx_flags=flags), files)
    for value in "12":
        project.write({"k.cpp": source.replace("VALUE", value)}).build(PLAIN)
    project.write({"k.cpp": source.replace("VALUE", "3")})
    assert reason in explained(project, PLAIN)
    assert project.answer() == (8 if "pack" in header else 11)


@pytest.mark.parametrize(
    ("backend", "trick", "reason"),
    [
        ("cuda", "library-instances", "its device code holds"),
        ("cuda", "strings", "whose place may follow from code that they drop"),
        ("rocm", "library-instances", "its device code holds"),
        ("rocm", "unroll-by-macro", "a pragma uses the macro TURNS"),
        ("rocm", "column", "it asks for its place through __builtin_LINE"),
    ],
)
def test_lean_headers_stay_off(project, backend, trick, reason):
    program = Program(backend, 1, [trick, "torch-macro"])
    program.write(project)
    assert reason in explained(project, *program.selection())
    if trick == "strings":
        program.edit("body")
        program.write(project)
        assert "did not do last time" in explained(project, *program.selection())


@pytest.mark.parametrize(
    ("trick", "reason"),
    [
        ("kernels-by-architecture", "because that depends on the architecture"),
        ("kernels-by-library-constant", "because that depends on the architecture"),
        ("own-instances", "read the host code too, because its device code differs"),
        ("own-tables", "reads the host code too, because its device code holds"),
        ("variable-template", "can instantiate a template of a device variable"),
        ("extended-lambda", "its kernels cannot be instantiated without that"),
    ],
)
def test_device_units_stay_off(project, trick, reason):
    program = Program("cuda", 1, [trick])
    program.tricks = [one for one in program.tricks if one.name == trick]
    program.archs = ["8.0", "8.6"]
    program.write(project)
    assert reason in explained(project, *program.selection())


@pytest.mark.parametrize(("variant", "backend"), [(CUDA, "cuda"), (ROCM, "rocm")])
def test_lean_headers_keep_the_overloads_of_an_umbrella(project, variant, backend):
    source = """
        #include <cuda_runtime.h>
        #include <c10/util/Half.h>
        // nvcc's host pass must know every device variable. Clang's is spared its time.
        #if defined(__NVCC__) || defined(__HIP_DEVICE_COMPILE__)
        #include <ATen/ATen.h>
        inline at::Tensor more(at::Tensor x) { return at::zeros_like(x) + numel(x); }
        #endif
        template <class T> __device__ float load(T* p) { return *p; }
        __global__ void k(const c10::Half* x, float* y) { *y = load(x) * load(x + 1) + *y; }
    """
    project.torch(kernel("k", backend, ["k.cu"]), {"k.cu": source})
    # For this AMD chip, rocPRIM has a #pragma message whose text spells a macro.
    assert project.build(variant, "--gpu-arch=9.0,gfx1030")["speedups"]["lean"] == 1
    explained(project, variant, "--gpu-arch=9.0,gfx1030")


@pytest.mark.parametrize("step", ["cicc", "ptxas"])
def test_an_error_on_lean_headers_is_confirmed_on_the_real_ones(project, tmp_path, step):
    project.torch(
        kernel("k", "cuda", ["k.cu"]), {"k.cu": f"#include <c10/util/Half.h>{gpu_source()}"}
    )
    env = failing_once(tmp_path, step)
    said = project.kbuild("build", "--variant", CUDA, "--gpu-arch=9.0", env=env).stderr
    assert "injected" in said and "the real text compiles" in said
    assert project.json("verify")["ok"]


def test_a_file_whose_name_is_pasted_together_is_found(project):
    embed = 'asm(".section .rodata\\nbyte: .inc" "bin \\"/project/src/data.txt\\"\\n.text");\n'
    source = returning("byte", embed + 'extern "C" [[gnu::visibility("hidden")]] const char byte;')
    files = {"k.cpp": source, "data.txt": "A"}
    project.library(kernel("k", "cpu", list(files)), files).build(PLAIN)
    assert project.answer() == ord("A")
    assert project.build(PLAIN)["compiles"] == {"run": 0, "cached": 1}
    project.write({"data.txt": "B"}).build(PLAIN)
    assert project.answer() == ord("B")


def test_a_file_that_a_later_step_reads_is_an_input(project):
    flags = ["-Xptxas=--options-file=/project/src/ptxas.txt"]
    files = {"k.cu": gpu_source(), "ptxas.txt": "-O3"}
    project.library(kernel("k", "cuda", list(files), cuda_flags=flags), files)
    assert "its step ptxas may read" in explained(project, LIBRARY_CUDA, "--gpu-arch=9.0")
    before = project.shared_object(LIBRARY_CUDA).read_bytes()
    project.write({"ptxas.txt": "-O0"})
    explained(project, LIBRARY_CUDA, "--gpu-arch=9.0")
    assert project.shared_object(LIBRARY_CUDA).read_bytes() != before


def test_rules_hold_for_flags_in_option_files(project):
    files = {
        "a.cu": "__device__ int other();\n__global__ void k(int* x) { *x = other(); }\n",
        "b.cu": "__device__ int other() { return VALUE; }\n",
        "outer.txt": "--threads 3\r\n--options-file ../project/src/inner.txt\r\n",
        "inner.txt": '-rdc=true "-DVALUE=(1 + 2)"',
    }
    flags = ["--options-file", "/project/src/outer.txt"]
    project.library(kernel("k", "cuda", list(files), cuda_flags=flags), files)
    assert project.build(LIBRARY_CUDA, "--gpu-arch=9.0")["steps"]["device-link"]["run"] == 1
    project.write({"inner.txt": "-Xcompiler -march=native"})
    assert "depend on the build machine" in project.fail("build", "--variant", LIBRARY_CUDA)


def test_a_wrong_object_from_an_earlier_release_is_not_served(project):
    """That release built this project three times, and the last time forgot a pragma."""
    stored = ROOT / "tests/outputs/0.1.0-wrong-object"
    shutil.copytree(stored / "project", project.path, dirs_exist_ok=True)
    shutil.copytree(stored / "output", project.path / "build")
    shutil.copytree(stored / "cache", project.env["KBUILD_HOME"] / "cache")
    assert project.answer() == 8
    (record,) = (project.path / "build").glob("*/metadata.json")
    assert "0.1.0" in json.loads(record.read_text())["provenance"]["kernel-builder"]["version"]
    assert project.build(PLAIN)["compiles"]["run"] == 1
    assert project.answer() == 5
