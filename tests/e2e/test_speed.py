"""Each speed-up does less work than --plain, and gives the same bytes."""

import json
import random
import re

import pytest
from harness import (
    CPU,
    CUDA,
    EARLIER_CUDA,
    NEW_CUDA,
    OLD_CUDA,
    PLAIN,
    ROCM,
    TOOLKITS,
    gpu_source,
    kernel,
    snapshot,
    wrapped_sandbox,
)

LIBRARY_CUDA = "library-cu130-x86_64-linux"
LIBRARY_ROCM = "library-rocm64-x86_64-linux"


def ran(result, *steps):
    return tuple(result["steps"].get(step, {}).get("run", 0) for step in steps)


def assert_equals_plain(project, variant):
    assert "identical" in project.kbuild("verify", "--variant", variant).stdout


def test_cuda_steps_are_reused(project):
    project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": gpu_source()})
    steps = ("cicc", "ptxas", "host")
    assert ran(project.build(LIBRARY_CUDA, "--gpu-arch=9.0"), *steps) == (1, 1, 1)
    # One more architecture.
    assert ran(project.build(LIBRARY_CUDA, "--gpu-arch=8.0,9.0"), *steps) == (1, 1, 1)
    project.edit("k.cu", "*= 2", "*= 3")
    assert ran(project.build(LIBRARY_CUDA, "--gpu-arch=8.0,9.0"), *steps) == (2, 2, 0)
    project.edit("k.cu", "<<<1,", "<<<2,")
    assert ran(project.build(LIBRARY_CUDA, "--gpu-arch=8.0,9.0"), *steps) == (2, 0, 1)
    assert_equals_plain(project, LIBRARY_CUDA)


def test_torch_releases_share_device_passes(project):
    source = f"#include <c10/util/Exception.h>{gpu_source()}void f() {{ TORCH_CHECK(false); }}\n"
    project.torch(kernel("k", "cuda", ["k.cu"]), {"k.cu": source})
    first = project.build(CUDA, "--gpu-arch=8.0,9.0")
    assert first["speedups"]["device_unit"] == 1
    second = project.build(EARLIER_CUDA, "--gpu-arch=8.0,9.0")
    assert (ran(first, "cicc", "ptxas"), ran(second, "cicc", "ptxas")) == ((2, 2), (0, 0))
    assert_equals_plain(project, EARLIER_CUDA)


def test_unused_variables_of_a_library_do_not_rule_out_device_units(project):
    source = f"#include <c10/util/complex.h>\n#include <cuda/std/iterator>{gpu_source()}"
    project.torch(kernel("k", "cuda", ["k.cu"]), {"k.cu": source})
    assert project.build(CUDA, "--gpu-arch=9.0,12.0")["speedups"]["device_unit"] == 1
    assert_equals_plain(project, CUDA)


def test_variants_share_a_binding_that_needs_no_sdk(project):
    binding = '#include <c10/macros/Macros.h>\n#include "registration.h"\n'
    binding += "REGISTER_EXTENSION(TORCH_EXTENSION_NAME)\n"
    project.torch(
        kernel("k", "cuda", ["k.cu"]), {"k.cu": gpu_source(), "torch-ext/binding.cpp": binding}
    )
    variants = [CUDA, NEW_CUDA, OLD_CUDA]
    selection = [f"--variant={name}" for name in variants]
    # The oldest has another GCC.
    assert project.json("build", *selection, "--gpu-arch=9.0")["speedups"]["shared"] == 1
    assert project.json("verify")["ok"]


def test_an_edited_source_goes_first_and_its_error_does_not_wait(project):
    source = "#include <c10/util/Half.h>" + gpu_source()
    files = {"a.cu": gpu_source("first"), "b.cu": source, "c.cu": gpu_source("last")}
    selection = ("--variant", CUDA, "--gpu-arch=9.0", "-j1")
    project.torch(kernel("k", "cuda", list(files)), files).kbuild("build", *selection)
    project.edit("b.cu", "*= 2", "*= tow")
    # A new flag makes all three compile again.
    project.edit("build.toml", 'src = ["a.cu"', 'cuda-flags = ["-DNEW"]\nsrc = ["a.cu"')
    result = project.kbuild("build", *selection, "--json", status=1)
    assert result.stderr.count('b.cu(3): error: identifier "tow" is undefined') == 1
    assert ran(json.loads(result.stdout), "cudafe++", "host", "ptxas") == (0, 0, 0)


def test_the_narrower_includes_that_it_names_would_do(project):
    body = """
        at::Tensor doubled(const at::Tensor& x) {
          TORCH_CHECK(x.scalar_type() == at::kFloat);
          return at::zeros_like(x).add_(x, 2);
        }
    """
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": "#include <ATen/ATen.h>" + body})
    brief = project.kbuild("build", "--variant", CPU).stderr
    (line,) = [line for line in brief.splitlines() if "Torch's headers" in line]
    assert line.endswith("--explain says more") and "would do" not in brief
    said = project.kbuild("build", "--variant", CPU, "--explain").stderr
    assert re.search(r"k.cpp took \d+ s, and reads \d+ of Torch's headers, .* <ATen/ATen.h>", said)
    (narrower,) = re.findall(r"\n  (<.*>) would do", said)
    includes = "".join(f"#include {name}\n" for name in narrower.split(", "))
    assert "ATen/ops/zeros_like.h" in includes
    assert (
        "Torch's headers"
        not in project.write({"k.cpp": includes + body})
        .kbuild("build", "--variant", CPU, "--explain")
        .stderr
    )


def test_hip_device_passes_are_reused(project):
    project.library(kernel("k", "rocm", ["k.cu"]), {"k.cu": gpu_source()})
    for archs in ("gfx942", "gfx90a:xnack-,gfx942"):
        assert ran(project.build(LIBRARY_ROCM, "--gpu-arch", archs), "hip-device") == (1,)
    assert_equals_plain(project, LIBRARY_ROCM)


@pytest.mark.parametrize(
    ("flag", "way"),
    [("-lineinfo", "whole"), ("-gencode=arch=compute_75,code=compute_75", "split")],
)
def test_unusual_calls(project, flag, way):
    """With the oldest toolkit, which has no seed for its module ids."""
    table = kernel("k", "cuda", ["k.cu"], cuda_flags=[flag, "--threads", "7"])
    project.library(table, {"k.cu": "namespace { __global__ void k() {} }\n"})
    assert project.build(TOOLKITS[0], "--gpu-arch=8.0,9.0", "-j2")["speedups"][way] == 1
    assert_equals_plain(project, TOOLKITS[0])


@pytest.mark.parametrize(
    ("variants", "backend", "on_host", "on_one_gpu", "archs"),
    [
        (TOOLKITS[::3], "cuda", "!defined(__CUDA_ARCH__)", "__CUDA_ARCH__ == 800", ["8.0", "9.0"]),
        (
            [LIBRARY_ROCM],
            "rocm",
            "!defined(__HIP_DEVICE_COMPILE__)",
            "defined(__gfx90a__)",
            ["gfx90a", "gfx942"],
        ),
    ],
)
def test_no_sequence_of_edits_leaves_a_stale_result(
    project, variants, backend, on_host, on_one_gpu, archs
):
    chance = random.Random(20260101)
    source = f"""
        #include <cuda_runtime.h>
        #include <shadowed.h>
        #if {on_host}
        #include "host.h"
        #elif {on_one_gpu}
        #include "one.h"
        #endif
        #ifndef VALUE
        #define VALUE 0
        #endif
        __global__ void k(volatile int* x) {{ *x = VALUE; *x = FLAG; *x = SHADOWED; }}
        int answer() {{ return VALUE; }}
    """
    state = {"variant": variants[0], "flag": 1, "archs": archs}
    project.write({"host.h": "", "one.h": "", "late/shadowed.h": "#define SHADOWED 1\n"})

    def number():
        return chance.randrange(2**28, 2**30)

    edits = [
        lambda: project.write({"host.h": f"#define VALUE {number()}\n"}),
        lambda: project.write({"one.h": f"#define VALUE {number()}\n"}),
        lambda: project.write({"early/shadowed.h": f"#define SHADOWED {number()}\n"}),
        lambda: state.update(flag=number()),
        lambda: state.update(variant=variants[-1], archs=archs[::-1][: len(variants)]),
    ]
    chance.shuffle(edits)
    for edit in [lambda: None, *edits]:
        edit()
        flags = {"cuda_flags" if backend == "cuda" else "hip_flags": [f"-DFLAG={state['flag']}"]}
        table = kernel("k", backend, ["k.cu", "**/*.h"], include=["early", "late"], **flags)
        project.library(table, {"k.cu": source})
        selection = (state["variant"], "--gpu-arch", ",".join(state["archs"]))
        project.build(*selection)
        project.build(*selection, "--plain", "--no-cache", "--out", "../clean")
        built, clean = project.path / "build", project.path.parent / "clean"
        assert snapshot(built / state["variant"]) == snapshot(clean / state["variant"])


def test_explain(project):
    files = {"k.cpp": '#include "k.h"\n', "k.h": ""}
    project.library(kernel("k", "cpu", ["k.*"], cxx_flags=["-DA"]), files)

    def explanation(*options):
        return project.kbuild("build", "--variant", PLAIN, "--explain", *options).stderr

    assert "has not been compiled" in explanation()
    assert "compile k.cpp" not in explanation()
    project.write({"k.h": "\n"})
    assert "changed since its last compile: k.h\n" in explanation()
    project.edit("build.toml", "-DA", "-DB")
    assert "the command (now -DB, no longer -DA)" in explanation()
    project.write({"k.inc": "", "k.h": '#include "k.inc"\n'})
    assert "the list of files" in explanation()
    assert "the cache is not read" in explanation("--no-cache")


def test_nothing_changed_starts_no_sandbox(project, tmp_path):
    project.torch(kernel("k", "rocm", ["k.cu"]), {"k.cu": gpu_source()})
    project.build(ROCM, "--gpu-arch=gfx942")
    commit = project.commit()
    project.build(ROCM, "--gpu-arch=gfx942", env=wrapped_sandbox(tmp_path, "exit 1"))
    assert project.metadata(ROCM)["provenance"]["kernel"]["commit"] == commit
