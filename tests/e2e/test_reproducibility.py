"""The same inputs give the same bytes, and `verify` says where they do not."""

import hashlib
import json
import os

import pytest
from harness import (
    BWRAP,
    CPU,
    CUDA,
    KBUILD,
    PLAIN,
    ROCM,
    TOOLKITS,
    gpu_source,
    has_namespaces,
    kernel,
    returning,
    run,
    snapshot,
    write_program,
)

STAMP = "const char* NAME = __FILE__ __DATE__ __TIME__ __TIMESTAMP__;\n"
FILES = {
    "k.cpp": "#include <cstdio>\n" + STAMP,
    "k.cu": "namespace { __global__ void k() {} }\nvoid* p = (void*)k;" + gpu_source() + STAMP,
    "no_external.cu": "static __device__ int unseen;\nnamespace { __global__ void k() {} }\n",
}
GPU = ["k.cu", "no_external.cu"]
TABLES = kernel("a", "cpu", ["k.cpp"]) + kernel("b", "cuda", GPU) + kernel("c", "rocm", GPU)


def hostile_environment(folder):
    for tool in ("nvcc", "gcc", "g++", "clang", "cmake", "ptxas", "ld"):
        write_program(folder / tool, f"touch {folder}/ran; exit 1")
    for header in ("Python.h", "cuda_runtime.h", "cstdio"):
        (folder / header).write_text("#error from the host\n")
    return {
        **dict.fromkeys(("CPATH", "CPLUS_INCLUDE_PATH", "CUDA_HOME", "LIBRARY_PATH"), folder),
        **dict.fromkeys(("CXXFLAGS", "CUDAFLAGS", "NVCC_PREPEND_FLAGS", "LDFLAGS"), "--nonsense"),
        **{"CXX": folder / "g++", "CUDACXX": folder / "nvcc", "PATH": f"{folder}:{os.defpath}"},
        **{"TZ": "Asia/Tokyo", "LC_ALL": "tr_TR.UTF-8", "SOURCE_DATE_EPOCH": "2000000000"},
        **{"USER": "other", "LOGNAME": "other", "HOME": folder},
    }


def assert_the_host_changes_no_byte(make_project, tmp_path, variant):
    """Also holds the speed-ups to the bytes of --plain."""
    first, second = (make_project(tmp_path / name) for name in ("first", "else where/é"))
    for project in (first, second):
        (project.library if variant in TOOLKITS else project.torch)(TABLES, FILES)
    selection = ["--variant", variant, "--gpu-arch=9.0+PTX,gfx942"]
    first.json("build", *selection, "-j1", "--plain", umask=0o022)

    for index, path in enumerate(second.path.rglob("*")):
        os.utime(path, (index, 2_000_000_000 - index * 86_400))
    other_user = [BWRAP, "--unshare-user", "--uid", "4321", "--gid", "99", "--dev-bind", "/", "/"]
    env = {**second.env, **hostile_environment(tmp_path / "poison")}
    argv = [*(other_user if has_namespaces() else []), KBUILD, "build", *selection, "-j3", "--json"]
    result = json.loads(run(*argv, cwd=second.path, env=env, umask=0o077).stdout)

    assert result["compiles"]["cached"] == result["speedups"]["whole"] == 0
    assert snapshot(first.path / "build") == snapshot(second.path / "build")
    assert b"Jan  1 198000:00:00" in first.shared_object(variant).read_bytes()
    assert not (tmp_path / "poison/ran").exists()


@pytest.mark.usefixtures("runner")
@pytest.mark.parametrize("variant", [CPU, TOOLKITS[-1]])
def test_no_condition_of_the_host_changes_a_byte(make_project, tmp_path, variant):
    assert_the_host_changes_no_byte(make_project, tmp_path, variant)


@pytest.mark.parametrize("variant", [ROCM, *TOOLKITS[:-1]])
def test_the_same_holds_for_each_other_toolkit(make_project, tmp_path, variant):
    assert_the_host_changes_no_byte(make_project, tmp_path, variant)


def test_verify_names_the_file_the_architecture_and_the_input(project):
    source = gpu_source().replace("*= 2", "*= FACTOR")
    factor = "#if __CUDA_ARCH__ == 800\n#define FACTOR 3\n#else\n#define FACTOR 2\n#endif\n"
    files = {"k.cu": '#include "factor.h"\n' + source, "factor.h": factor}
    project.torch(kernel("k", "cuda", list(files)), files).commit()
    project.build(CUDA, "--gpu-arch=8.0,9.0")
    # The recorded commit and architectures are used, not the present ones.
    project.commit()
    assert project.kbuild("verify").stdout == f"build/{CUDA}: identical\n"

    project.edit("factor.h", "FACTOR 3", "FACTOR 5")
    (variant,) = project.json("verify", status=1)["variants"]
    assert variant["inputs"] == ["the file factor.h"]
    (library,) = (file for file in variant["files"] if file["file"].endswith(".so"))
    assert library["archs"] == ["8.0"] and ".nv_fatbin" in library["sections"]


def test_verify_notices_a_changed_tree_and_uses_no_cache(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(0x12345678)})
    project.build(PLAIN, "--out", "../given")
    assert "compile k.cpp" in project.kbuild("verify", "--against", "../given").stderr
    (library,) = (project.path.parent / "given" / PLAIN).glob("*.so")
    library.write_bytes(library.read_bytes().replace(b"\x78\x56\x34\x12", b"\0\0\0\0"))
    report = project.kbuild("verify", "--against", "../given", status=1).stdout
    assert "in sections .text\n" in report and "no recorded input differs" in report


def test_provenance_holds_the_sources_and_the_locked_packages(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)}).build(PLAIN)
    statement = json.loads((project.path / "build" / PLAIN / "provenance.intoto.json").read_text())
    assert statement["predicateType"] == "https://slsa.dev/provenance/v1"

    def entry(path):
        return path.name, hashlib.sha256(path.read_bytes()).hexdigest()

    def entries(items):
        return {(item["name"], item["digest"]["sha256"]) for item in items}

    library = project.shared_object(PLAIN)
    sbom = library.with_name("kbuild-sbom.cdx.json")
    assert entries(statement["subject"]) == {entry(library), entry(sbom)}
    inputs = entries(statement["predicate"]["buildDefinition"]["resolvedDependencies"])
    assert {entry(project.path / "k.cpp"), entry(project.path / "build.toml")} <= inputs
    layers = json.loads((project.path / "kbuild.lock").read_text())["layers"]
    locked = {package["sha256"] for packages in layers.values() for package in packages}
    assert locked and locked <= {digest for _, digest in inputs}
