"""Each check, with a fixture that trips it and a near miss that does not."""

import json
import shutil

import pytest
import tomllib
from auditing import INIT, LOAD, findings, names, python_only
from harness import CPU, CUDA, KBUILD, PLAIN, ROCM, ROOT, gpu_source, kernel, snapshot


@pytest.mark.parametrize(
    ("check", "fatal", "trips", "near_miss"),
    [
        ("python-syntax", True, "def f(:", "'''def f(:'''"),
        (
            "op-namespace",
            True,
            "@torch.library.custom_op('demo::f')\ndef f() -> None: pass",
            "@torch.library.custom_op(add_op_namespace_prefix('f'))\ndef f() -> None: pass",
        ),
        ("absolute-self-import", True, "from demo.util import f", "from .util import demo"),
        (
            "undeclared-import",
            False,
            "import einops",
            "try:\n  import einops\nexcept ImportError:\n  pass",
        ),
    ],
)
def test_python_checks(project, check, fatal, trips, near_miss):
    python_only(project, {"__init__.py": "\n" + trips, "util.py": "demo = 1"})
    (finding,) = findings(project, status=int(fatal))
    assert (finding["check"], finding["file"], finding["line"]) == (check, INIT, 2)
    assert finding["hint"]
    assert findings(project.write({INIT: near_miss})) == []


def test_layout(project):
    assert findings(python_only(project, {"sub/demo/x.py": ""})) == []
    assert names(findings(python_only(project, {"demo/x.py": ""}), status=1)) == {"layout"}


def test_a_declared_import_is_allowed(project):
    python_only(project, {"__init__.py": "import einops"}, 'python-depends = ["einops"]')
    assert findings(project) == []


@pytest.mark.parametrize(
    ("check", "trips", "near_miss"),
    [
        ("capture-default-stream", "k<<<f(a, b), 32, 0>>>(x);", "k<<<f(a, b), 32, 0, s>>>(x);"),
        ("capture-default-stream", "k<<<1, 32, 0, 0>>>(x);", "// k<<<1, 32, 0, 0>>>(x);"),
        (
            "capture-default-stream",
            "hipLaunchKernelGGL(k, g, b, 0, 0, x);",
            "hipLaunchKernelGGL(k, g, b, 0, s, 0);",
        ),
        ("capture-synchronize", "cudaDeviceSynchronize();", 'puts("cudaDeviceSynchronize()");'),
        ("capture-blocking-copy", "hipMemcpy(a, b, 4, k);", "hipMemcpyAsync(a, b, 4, k, s);"),
        ("capture-blocking-copy", "int n = x.item<int>();", "int n = x.itemsize();"),
        ("capture-raw-allocation", "cudaMalloc(&p, 4);", "cudaMallocAsync(&p, 4, s);"),
    ],
)
def test_capture_warnings(project, check, trips, near_miss):
    project.library(kernel("k", "cuda", ["k.cu"]), {"k.cu": "\n\n" + trips})
    (finding,) = findings(project)
    assert (finding["check"], finding["severity"]) == (check, "warning")
    assert (finding["file"], finding["line"]) == ("k.cu", 3)
    assert findings(project.write({"k.cu": near_miss})) == []


def test_a_check_is_switched_off_only_by_name_and_with_a_reason(project):
    files = dict.fromkeys(("a.cu", "b.cu"), "cudaDeviceSynchronize();")
    project.library(kernel("k", "cuda", list(files)), files)
    ignore = '[[check.ignore]]\nname = "capture-synchronize"\nfiles = ["a.*"]\nreason = "set-up"\n'
    assert [x["file"] for x in findings(project.write({"kbuild.toml": ignore}))] == ["b.cu"]
    project.write({"kbuild.toml": ignore.replace("set-up", " ")})
    assert "only with a reason" in project.fail("check")
    project.write({"kbuild.toml": ignore.replace("synchronize", "synchronise")})
    assert "did you mean 'capture-synchronize'" in project.fail("check")


def calling(declaration, call):
    return f"{declaration}\nvoid use() {{ {call}; }}\n"


@pytest.mark.parametrize(
    ("check", "trips", "near_miss"),
    [
        (
            "python-abi",
            calling('extern "C" void PyType_GetName();', "PyType_GetName()"),
            calling('extern "C" void PyList_New();', "PyList_New()"),
        ),
        (
            "undefined-symbol",
            calling("namespace at { int get_num_threads(int); }", "at::get_num_threads(1)"),
            calling("namespace at { int get_num_threads(); }", "at::get_num_threads()"),
        ),
        (
            "undefined-symbol",
            "#undef _GLIBCXX_USE_CXX11_ABI\n#define _GLIBCXX_USE_CXX11_ABI 0\n#include <string>\n"
            + calling("namespace c10 { std::string demangle(const char*); }", 'c10::demangle("")'),
            "#include <string>\n"
            + calling("namespace c10 { std::string demangle(const char*); }", 'c10::demangle("")'),
        ),
    ],
)
def test_a_failing_library_does_not_replace_the_tree(project, check, trips, near_miss):
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": near_miss})
    assert project.build(CPU)["findings"] == []
    tree = snapshot(project.path / "build")
    result = project.write({"k.cpp": trips}).build(CPU, status=1)
    assert names(result["findings"]) == {check}
    assert result["variants"][0]["status"] == "failed"
    assert snapshot(project.path / "build") == tree


def test_torchs_stable_abi(project):
    source = calling("namespace at { int get_num_threads(); }", "at::get_num_threads()")
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": source})
    project.edit("build.toml", "[torch]\n", '[torch]\nstable-abi = "2.10"\n')
    assert names(project.build(CPU, status=1)["findings"]) == {"torch-stable-abi"}
    source = calling('extern "C" int aoti_torch_device_type_cpu();', "aoti_torch_device_type_cpu()")
    assert project.write({"k.cpp": source}).build(CPU)["findings"] == []


def test_symbols_of_a_torch_that_is_not_at_hand_are_unverified(project):
    source = calling("namespace c10::hip { int device_count(); }", "c10::hip::device_count()")
    project.torch(kernel("k", "rocm", ["k.hip", "k.cpp"]), {"k.cpp": source, "k.hip": ""})
    (finding,) = project.build(ROCM, "--gpu-arch=gfx942")["findings"]
    assert (finding["check"], finding["severity"]) == ("unverified-symbol", "note")
    assert project.write({"k.cpp": ""}).build(ROCM, "--gpu-arch=gfx942")["findings"] == []


def test_a_foreign_library_past_manylinux(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": ""}).build(PLAIN)
    assert findings(project, "build") == []
    # kbuild's own program is an ordinary modern link.
    shutil.copy(KBUILD, project.shared_object(PLAIN))
    assert {"manylinux", "needed-library"} <= names(findings(project, "build", status=1))


def test_digest_and_metadata(project):
    python_only(project, {}).json("build")
    variant = project.path / "build/torch-cpu"
    project.write({"build/torch-cpu/__pycache__/x.pyc": ""})
    assert findings(project) == []
    (variant / "__init__.py").write_text("# changed")
    assert [(x["check"], x["file"]) for x in findings(project, status=1)] == [
        ("digest", "build/torch-cpu/__init__.py")
    ]
    project.edit("build/torch-cpu/metadata.json", '"license"', '"licence"')
    assert names(findings(project, status=1)) == {"metadata"}


@pytest.mark.parametrize(
    ("variant", "backend", "arch_key", "archs", "flags"),
    [
        (
            CUDA,
            "cuda",
            "cuda_capabilities",
            ["8.0", "9.0"],
            {"cuda_flags": ["-Xfatbin=-compress-all"]},
        ),
        (ROCM, "rocm", "rocm_archs", ["gfx90a", "gfx942"], {"hip_flags": ["--offload-compress"]}),
    ],
)
def test_architectures(project, variant, backend, arch_key, archs, flags):
    def spec(second):
        tables = kernel("a", backend, ["a.cu"], **{arch_key: archs}, **flags)
        tables += kernel("b", backend, ["b.cu"], **{arch_key: second}, **flags)
        return project.torch(tables, {"a.cu": gpu_source("a"), "b.cu": gpu_source("b")})

    assert names(spec(archs[1:]).build(variant)["findings"]) == {"uneven-architectures"}
    assert spec(archs).build(variant)["findings"] == findings(project) == []
    metadata = project.metadata(variant)
    assert metadata["backend"]["archs"] == archs
    metadata["backend"]["archs"].pop()
    project.write({f"build/{variant}/metadata.json": json.dumps(metadata)})
    assert names(findings(project, status=1)) == {"architectures"}


def test_load(project):
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": "", INIT: "from ._ops import ops"})
    project.build(CPU)
    assert f"loaded build/{CPU}" in project.kbuild("check", *LOAD).stderr
    project.write({INIT: "raise ValueError('on import')"}).build(CPU)
    (finding,) = findings(project, *LOAD, status=1)
    assert finding["check"] == "load" and "on import" in finding["message"]


def test_the_manual_names_every_check():
    checks = tomllib.loads((ROOT / "catalog/checks.toml").read_text())
    manual = (ROOT / "docs/checks.md").read_text()
    names = [*checks.pop("without-torch"), *checks]
    assert [name for name in names if f"`{name}`" not in manual] == []
