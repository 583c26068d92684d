"""`diff` finds what changed in the GPU code of two builds, and nothing else."""

import json
import re
import shutil

import pytest
from harness import KBUILD, PLAIN, kernel, returning, run

CUDA = "library-cu130-x86_64-linux"
OLD_CUDA = "library-cu126-x86_64-linux"
ROCM = "library-rocm64-x86_64-linux"
TARGETS = {CUDA: "sm_90+PTX", OLD_CUDA: "sm_80", ROCM: "gfx942"}

PRELUDE = """
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
#include <cstdio>
"""

HEAVY = """
__global__ void __launch_bounds__(1024) heavy(float* x, int n) {
  constexpr int live = 4;
  float a[live];
  _Pragma("unroll") for (int i = 0; i < live; ++i) a[i] = x[i * n + threadIdx.x];
  _Pragma("unroll 1") for (int k = 0; k < n; ++k) {
    _Pragma("unroll") for (int i = 0; i < live; ++i) a[i] = a[i] * a[(i + 7) % live] + k;
  }
  _Pragma("unroll") for (int i = 0; i < live; ++i) x[i * n + threadIdx.x] = a[i];
}
"""

SOURCE = """
// MORE
__constant__ float steady[2] = {1, 2};
__constant__ float tuned[2] = {3, 4};
__device__ float first[2], second[2];
static __device__ __noinline__ float kept(float x) { return x * x + first[int(x)]; }
static __device__ __noinline__ float edited(float x) { return x * 3; }
__global__ void reads_steady(float* x) { *x = steady[1]; }
__global__ void reads_tuned(float* x) { *x = tuned[1]; }
__global__ void indexes_tuned(float* x) { *x = tuned[threadIdx.x]; }
__global__ void points_at_tuned(const float** x) { *x = tuned; }
__global__ void swaps_variable(float* x) { *x = first[1]; }
__global__ void calls_kept(float* x) { *x = kept(*x) + second[1]; }
__global__ void calls_edited(float* x) { *x = edited(*x); }
__global__ void gains_parameter(float* x) { *x = 1; }
__global__ void goes(float* x) { *x = 2; }
__global__ void gains_stack(float* x, int n) { volatile float own[1]; own[n] = 1; *x = *own; }
namespace { __global__ void hidden(float* x) { *x = 5; } }
static __global__ void twin(float* x) { *x = 6; }
void* used[] = {(void*)hidden, (void*)twin};
"""

OTHER = """
static __global__ void twin(float* x) { *x = 6; }
void* also_used = (void*)twin;
"""

EDITS = {
    "// MORE": "__constant__ float early[9] = {7};\n__device__ int count;\n"
    "__global__ void comes(float* x) { *x = early[2] + count++; }",
    "live = 4": "live = 150",
    "{3, 4}": "{3, 9}",
    "x * 3": "x * 5 + __sinf(x)",
    "*x = first[1]": "*x = second[1]",
    "gains_parameter(float* x)": "gains_parameter(float* x, int)",
    "__global__ void goes(float* x) { *x = 2; }": "",
    "own[1]": "own[64]",
}


def build(project, out, variants, *options):
    archs = ",".join(TARGETS[name] for name in variants if name != OLD_CUDA) or TARGETS[OLD_CUDA]
    selection = [f"--variant={name}" for name in variants]
    return project.kbuild("build", *selection, f"--gpu-arch={archs}", f"--out={out}", *options)


def tables(sources, **keys):
    cuda = kernel("c", "cuda", sources, cuda_capabilities=["8.0", "9.0+PTX"], **keys)
    return cuda + kernel("r", "rocm", sources)


@pytest.fixture(scope="module")
def built(make_project, tmp_path_factory):
    """A project with the builds `old` and `new`, and what ptxas said of the latter."""
    project = make_project(tmp_path_factory.mktemp("diff"))
    files = {"k.cu": PRELUDE + SOURCE + HEAVY, "other.cu": PRELUDE + OTHER}
    project.library(tables(["k.cu", "other.cu"], cuda_flags=["-Xptxas=-v"]), files)
    build(project, "old", [CUDA, ROCM])
    for old, new in EDITS.items():
        project.edit("k.cu", old, new)
    project.edit("other.cu", "*x = 6", "*x = 7")
    project.printed = {CUDA: build(project, "build", [CUDA, ROCM]).stderr}
    project.printed[OLD_CUDA] = build(project, "older-cuda", [OLD_CUDA]).stderr
    return project


def archs_of(result):
    return {
        arch["arch"] + " PTX" * arch["ptx"]: arch
        for variant in result["variants"]
        for arch in variant["archs"]
    }


def short_name(entry):
    return re.search(r"(\w+)\([^()]*\)$", entry["name"])[1]


def statuses(arch):
    return sorted((short_name(entry), entry["status"]) for entry in arch["kernels"])


def named(arch, name):
    (entry,) = [entry for entry in arch["kernels"] if short_name(entry) == name]
    return entry


@pytest.mark.parametrize("name", ["sm_90", "sm_90 PTX", "gfx942"])
def test_only_what_was_edited_has_changed(built, name):
    arch = archs_of(built.json("diff", "old", "."))[name]
    found = statuses(arch)
    # In a cubin, these two hold the place of `tuned` as a plain number, and it has moved.
    indexed = "changed" if name == "sm_90" else "data"
    assert found == [
        ("calls_edited", "changed"),
        ("calls_kept", "unchanged"),
        ("comes", "added"),
        ("gains_parameter", "changed"),
        ("gains_stack", "changed"),
        ("goes", "removed"),
        ("heavy", "changed"),
        ("hidden", "unchanged"),
        ("indexes_tuned", indexed),
        ("points_at_tuned", indexed),
        ("reads_steady", "unchanged"),
        ("reads_tuned", "data"),
        ("swaps_variable", "changed"),
        ("twin", "changed"),
        ("twin", "unchanged"),
    ]
    assert "tuned" in arch["changed_symbols"] and "steady" not in arch["changed_symbols"]


def test_a_planted_spill_fails_and_plain_stack_use_does_not(built):
    result = built.json("diff", "old", "build", "--fail-on=spills", status=1)
    assert not result["ok"]
    assert [(x["kind"], x["arch"], x["kernel"]) for x in result["failures"]] == [
        ("spills", "sm_90", "heavy(float*, int)"),
        ("spills", "gfx942", "heavy(float*, int)"),
    ]
    for name in ("sm_90", "gfx942"):
        heavy = named(archs_of(result)[name], "heavy")
        assert heavy["before"]["spills"] == 0 < heavy["after"]["spills"]
        assert heavy["before"]["code_bytes"] < heavy["after"]["code_bytes"]
        stack = named(archs_of(result)[name], "gains_stack")["after"]
        assert stack["spills"] == 0 and stack["stack_bytes"] >= 256
    assert built.json("diff", "build", "old", "--fail-on=spills")["ok"]
    assert built.json("diff", "old", "build", "--fail-on=spills=9999,size=99999%")["ok"]
    failed = built.json("diff", "old", ".", "--fail-on=lost", "--gpu-arch=gfx942", status=1)
    assert [x["kernel"] for x in failed["failures"]] == ["goes(float*)"]


@pytest.mark.parametrize(("variant", "folder"), [(CUDA, "build"), (OLD_CUDA, "older-cuda")])
def test_cuda_spills_are_those_of_ptxas(built, variant, folder):
    said = re.findall(
        r"([1-9]\d*) bytes spill stores, (\d+) bytes spill loads", built.printed[variant]
    )
    (library,) = built.json("inspect", f"{folder}/{variant}")["libraries"]
    parts = [x["spill_parts"] for code in library["code"] for x in code["kernels"] if x["spills"]]
    assert said and [(str(x["store_bytes"]), str(x["load_bytes"])) for x in parts] == said


def test_equal_code_is_equal_however_it_was_built(built, project):
    """Here the files have other names, which nvcc hashes into those of private kernels."""
    files = {"a/moved.cu": PRELUDE + SOURCE + HEAVY, "b.cu": PRELUDE + OTHER}
    project.library(tables(["b.cu", "a/moved.cu"], cuda_flags=["-lineinfo"]), files)
    build(project, "build", [CUDA])
    build(project, "build", [ROCM], "--dev")
    every = "--fail-on=registers,spills,stack,shared,size,code,lost"
    result = project.json("diff", built.path / "old", ".", every)
    assert result["compared_kernels"] == 3 * 14
    assert [variant["status"] for variant in result["variants"]] == ["unchanged"] * 2


def test_strings_and_the_ops_id(project):
    source = """
    namespace TORCH_EXTENSION_NAME { __global__ void named(float* x) { *x = 1; } }
    __global__ void reworded() { printf("one\\n"); }
    __constant__ float tuned = 2;
    __global__ void points(const float** x) { *x = &tuned; }
    __global__ void prints() { printf("steady %d\\n", 1); }
    """
    project.torch(kernel("k", "cuda", ["k.cu"]), {"k.cu": PRELUDE + source})
    selection = ("--variant=torch213-cxx11-cu130-*", "--gpu-arch=sm_100")
    project.kbuild("build", *selection, "--out=old")
    project.edit("k.cu", "one", "a longer one")
    project.edit("k.cu", "tuned = 2", "tuned = 3")
    project.edit("k.cu", "*x = 1; } }", '*x = 1; } } __global__ void comes() { printf("new"); }')
    project.kbuild("build", *selection)
    expected = [
        ("comes", "added"),
        ("named", "unchanged"),
        ("points", "data"),
        ("prints", "unchanged"),
        ("reworded", "data"),
    ]
    assert statuses(archs_of(project.json("diff", "old", "build"))["sm_100"]) == expected

    # A library tells its id without its metadata.
    for folder in ("old", "build"):
        shutil.copy(next(project.path.glob(f"{folder}/*/*.so")), project.path / f"{folder}.so")
    assert statuses(archs_of(project.json("diff", "old.so", "build.so"))["sm_100"]) == expected

    project.kbuild("package", "--out=dist", "--archives", "--wheels", "--pypi-wheel")
    packed = [*project.path.glob("dist/*/*/*/*.whl"), *project.path.glob("dist/*/*/*/*.tar.gz")]
    assert len(packed) == 3
    for path in ("dist", "dist/demo/v1", "dist/demo/v1/wheels", *packed):
        result = project.json("diff", "old", path)
        assert statuses(archs_of(result)["sm_100"]) == expected
        assert result["variants"][0]["after"] == result["variants"][0]["before"]


def test_what_is_on_one_side_only(built, project):
    result = built.json(
        "diff", "old", f"build/{CUDA}", "--fail-on=lost", "--kernel=heavy", status=1
    )
    assert [(x["before"], x["after"]) for x in result["variants"]] == [(CUDA, CUDA), (ROCM, None)]
    assert [x["variant"] for x in result["failures"]] == [ROCM]

    # Two releases of CUDA are paired, but these have no architecture in common.
    result = built.json("diff", "build", "older-cuda", "--fail-on=spills", status=1)
    assert {name: arch["status"] for name, arch in archs_of(result).items()} == {
        "sm_80": "added",
        "sm_90": "removed",
        "sm_90 PTX": "removed",
    }
    assert "nothing was compared" in result["failures"][0]["message"]

    for option in ("--gpu-arch=sm_90+PTX", "--kernel=misspelt"):
        assert not built.json("diff", "old", "old", option, "--fail-on=spills", status=1)["ok"]
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)}).build(PLAIN)
    assert "no GPU code" in project.kbuild("diff", ".", ".").stdout
    assert not project.json("diff", ".", ".", "--fail-on=code", status=1)["ok"]


def test_several_modules_and_other_layouts(built, project):
    """Variants without metadata, behind a link as Nix leaves them. Only one module is edited."""
    old = next(built.path.glob(f"old/{ROCM}/*.so"))
    for side, python, second in (("a", 311, old), ("b", 312, built.shared_object(ROCM))):
        package = project.path / f"store-{side}/torch29-cxx11-rocm64-cp{python}-x86_64-linux/demo"
        package.mkdir(parents=True)
        shutil.copy(old, package / f"z.cpython-{python}-x86_64-linux-gnu.so")
        shutil.copy(second, package / f"_C.cpython-{python}-x86_64-linux-gnu.so")
        (project.path / side).mkdir()
        (project.path / side / "result").symlink_to(f"../store-{side}")
    kernels = archs_of(project.json("diff", "a", "b", "--kernel=heavy"))["gfx942"]["kernels"]
    assert sorted(
        (x["before"]["library"], x["after"]["library"], x["status"]) for x in kernels
    ) == [
        ("demo/_C.so", "demo/_C.so", "changed"),
        ("demo/z.so", "demo/z.so", "unchanged"),
    ]


def test_a_project_is_not_compared_by_a_stale_build(project):
    project.library(tables(["k.cu"]), {"k.cu": "__global__ void k(float* x) { *x *= 2; }"})
    build(project, "build", [CUDA])
    shutil.copytree(project.path / "build", project.path / "old")
    (project.path / "result").symlink_to("old")
    project.edit("k.cu", "*= 2", "/= 3")
    for sides in (("old", "."), (".", "old"), ("old", "build"), ("old", f"build/{CUDA}")):
        assert "k.cu (changed)" in project.fail("diff", *sides)
    assert project.json("diff", "build", "old", "--fail-on=code")["ok"]
    assert project.json("diff", "old", ".", "--fail-on=code", "--allow-stale")["ok"]
    build(project, "build", [CUDA])
    assert not project.json("diff", "old", ".", "--fail-on=code", status=1)["ok"]


CALLS = """
template <int live> __device__ __noinline__ void mix(volatile float* x) {
  float v[live];
  _Pragma("unroll") for (int i = 0; i < live; ++i) v[i] = x[i];
  _Pragma("unroll") for (int i = 0; i < live; ++i) x[i] = v[i] * v[live - 1 - i];
}
__device__ void (*chosen)(volatile float*) = mix<LIVE + 1>;
__global__ void __launch_bounds__(1024) calls(float* x) { mix<LIVE>(x + threadIdx.x); }
__global__ void __launch_bounds__(1024) points(float* x) { chosen(x + threadIdx.x); }
__global__ void alone(float* x) { *x = 1; }
"""


@pytest.mark.parametrize("variant", [CUDA, ROCM])
def test_spills_in_a_function_that_stays_apart(project, variant):
    project.library(tables(["k.cu"], cuda_flags=["-rdc=true", "-maxrregcount=64"]), {})
    for out, live in (("old", 4), ("build", 300)):
        project.write({"k.cu": f"{PRELUDE}#define LIVE {live}\n{CALLS}"})
        build(project, out, [variant])
    failures = project.json("diff", "old", ".", "--fail-on=spills", status=1)["failures"]
    assert [x["kernel"] for x in failures] == ["calls(float*)", "points(float*)"]
    assert project.json("diff", ".", ".", "--fail-on=spills,stack")["ok"]
    assert project.json("diff", ".", "old", "--fail-on=spills,stack")["ok"]
    (library,) = project.json("inspect", "build")["libraries"]
    spills = {x["name"]: x["spills"] for code in library["code"] for x in code["kernels"]}
    assert spills == {"alone(float*)": 0, "calls(float*)": None, "points(float*)": None}


def test_a_kernel_with_other_template_arguments_or_another_name(project):
    template = HEAVY.replace("__global__", "template <class T, int live, int tag> __global__")
    template = template.replace("constexpr int live = 4;", "").replace("float", "T")

    def write(name, instances):
        text = template + "".join(
            f"template __global__ void heavy<{x}>({x.split(',')[0]}*, int);" for x in instances
        )
        project.write({"k.cu": text.replace("heavy", name)})

    project.library(tables(["k.cu"]), {})
    write("heavy", ["float, 2, 0", "double, 16, 0"])
    build(project, "old", [CUDA])
    for name in ("heavy", "renamed"):
        write(name, ["float, 24, 1", "double, 16, 1"])
        build(project, "build", [CUDA])
        (failure,) = project.json("diff", "old", ".", "--fail-on=registers", status=1)["failures"]
        assert f"{name}<float, 24, 1>" in failure["kernel"]
        assert "against void heavy<float, 2, 0>" in failure["message"]
    assert not project.json("diff", "old", ".", "--fail-on=lost", status=1)["ok"]


def test_text_and_markdown(built, tmp_path):
    lines = built.kbuild("diff", "old", "build").stdout.splitlines()
    assert re.match(
        r"  sm_90 +changed +\d+ -> \d+ +0 -> \d+ .* heavy\(",
        next(x for x in lines if "(" in x and "symbol" not in x),
    )
    assert not any("reads_steady" in line for line in lines)
    assert "reads_steady" in built.kbuild("diff", "old", "build", "--all-kernels").stdout

    odd = tmp_path / "`a`|<b>.so"
    shutil.copy(built.shared_object(ROCM), odd)
    text = built.kbuild("diff", "old", odd, "--markdown", "--fail-on=spills", status=1).stdout
    assert f"### `` {ROCM} -> {odd.name} ``\n" in text
    assert re.search(
        r"^\| gfx942 \| changed \|.* \| `heavy\(float\*, int\)` \|$", text, re.MULTILINE
    )
    assert "### Failed" in text


def test_bad_input(built, tmp_path):
    assert "spills" in built.fail("diff", "old", "build", "--fail-on=spils", status=2)
    assert "size=5%" in built.fail("diff", "old", "build", "--fail-on=code=1", status=2)
    assert ROCM in built.fail("diff", "old", "build", "--variant=nothing", status=2)
    assert "does not exist" in built.fail("diff", "old", "absent")
    assert "holds no built variant" in built.fail("diff", "old", tmp_path)
    assert "ELF" in built.fail("diff", "old", "k.cu")
    assert "more than once" in built.fail("diff", "old", built.path.parent, status=2)


@pytest.mark.parametrize(
    ("arch", "instruction"),
    [("sm_90", "STL"), ("gfx942", "scratch_store"), ("sm_90+PTX", "%rd300")],
)
def test_disassembly(built, arch, instruction):
    """It runs in the user's store, so that the disassemblers are fetched only once."""
    options = ("old", "build", "--disassemble", f"--gpu-arch={arch}")

    def diff(*more, **keys):
        return run(KBUILD, "diff", *options, *more, cwd=built.path, **keys)

    def lines(name):
        return json.loads(diff(f"--kernel={name}", "--json").stdout)["disassembly"]["lines"]

    heavy = lines("heavy")
    assert any(instruction in (line["after"] or "") for line in heavy)
    assert not any(instruction in (line["before"] or "") for line in heavy)
    assert any(line["before"] == line["after"] for line in heavy)
    same = lines("hidden")
    assert same and all(line["before"] == line["after"] for line in same)
    assert re.search(rf" [|>] .*{instruction}", diff("--kernel=heavy").stdout)
    assert "--kernel" in diff(status=2).stderr
