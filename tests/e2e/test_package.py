"""kbuild package and kbuild sign."""

import hashlib
import json
import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from harness import BWRAP, CPU, KBUILD, gpu_source, kernel, run, run_python, snapshot, write_program
from releases import PYTHON_VARIANTS, as_published, variants_of

LIBRARY = "library-cu130-x86_64-linux"


def names(result):
    return [variant["name"] for variant in result["packages"][0]["variants"]]


def test_a_package_holds_the_build_and_uploads_by_itself(python_kernel, hub, tmp_path):
    commit = python_kernel.commit()
    python_kernel.kbuild("build")
    result = python_kernel.kbuild("package", "--out", tmp_path / "dist")
    package = tmp_path / "dist/demo/v1"
    assert (result.stdout, "warning" in result.stderr) == (f"{package}\n", False)
    files = snapshot(package)
    manifest = json.loads(files.pop("kbuild-package.json"))
    extras = {"CARD.md": b"# org/demo\n", "benchmarks/benchmark.py": b""}
    assert files == as_published(python_kernel) | extras
    assert (manifest["format"], manifest["name"], manifest["version"]) == (1, "demo", 1)
    assert {variant["commit"] for variant in manifest["variants"]} == {commit}

    python_kernel.kbuild("upload", package)
    assert variants_of(hub.files("v1")) == as_published(python_kernel)
    assert hub.files("main")["README.md"] == extras["CARD.md"]
    shutil.rmtree(package / "build/torch-cuda")
    assert "torch-cuda, which is missing" in python_kernel.fail("upload", package)


def test_trees_from_several_machines_merge(python_kernel):
    for backend in ("cpu", "cuda", "rocm"):
        python_kernel.kbuild("build", "--backend", backend, "--out", f"../{backend}")
    result = python_kernel.kbuild("package", ".", "../cpu", "../cuda", "--out=../dist")
    assert "outside git" in result.stderr
    assert "default set: torch-rocm\n" in result.stderr
    result = python_kernel.json("package", ".", "../rocm", "--out=../dist")
    assert (names(result), result["missing"]) == (PYTHON_VARIANTS, [])

    python_kernel.kbuild("build", "--backend=cpu", "--unique-id=x", "--out=../twin")
    assert "two different builds" in python_kernel.fail("package", "../cpu", "../twin", "-o", "x")
    python_kernel.write({"torch-ext/demo/more.txt": ""}).kbuild("build", "--backend=cpu")
    assert "different sources" in python_kernel.fail("package", ".", "../cuda", "--out=../other")
    assert "--overwrite" in python_kernel.fail("package", "--out=../dist")
    assert names(python_kernel.json("package", "--out=../dist", "--overwrite")) == ["torch-cpu"]

    python_kernel.write({"../mine/demo/v1/thesis.tex": ""})
    assert "not a package" in python_kernel.fail("package", "--out=../mine", "--overwrite")


@pytest.mark.parametrize("command", [["package", "--out=../dist", "--overwrite"], ["upload"]])
def test_dirty_and_failing_builds_need_insistence(python_kernel, command):
    python_kernel.write({"torch-ext/demo/more.txt": "old"}).commit()
    python_kernel.write({"torch-ext/demo/more.txt": ""}).kbuild("build")
    assert "uncommitted changes" in python_kernel.fail(*command)
    python_kernel.kbuild(*command, "--allow-dirty")
    python_kernel.write({"build/torch-cpu/more.txt": "changed"})
    assert "differs from the metadata's digest" in python_kernel.fail(*command, "--allow-dirty")
    python_kernel.kbuild(*command, "--allow-dirty", "--allow-failing")


def test_archives_and_wheels_repeat(python_kernel, tmp_path):
    python_kernel.write({"torch-ext/demo/naïve.txt": ""}).kbuild("build")
    flags = ["package", "--archives", "--wheels"]
    result = python_kernel.json(*flags, "--out=../first", env={"TZ": "UTC", "LC_ALL": "C"})
    for path in (python_kernel.path / "build").rglob("*.py"):
        os.utime(path, (1e9, 1e9))
        path.chmod(0o700)
    python_kernel.kbuild(*flags, "--out=../second", env={"TZ": "ABC-13", "LC_ALL": "C.UTF-8"})
    assert snapshot(tmp_path / "first") == snapshot(tmp_path / "second")

    for variant in result["packages"][0]["variants"]:
        path = tmp_path / "first/demo/v1" / variant["archive"]["path"]
        assert hashlib.sha256(path.read_bytes()).hexdigest() == variant["archive"]["sha256"]
        assert path.read_bytes()[4:8] == bytes(4), "gzip's time"
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path / "unpacked", filter="data")
    assert variant["wheel"]["path"] == "wheels/demo-1+torch.rocm-py3-none-any.whl"
    python_kernel.kbuild(*flags, ".", "../unpacked/demo/v1", "--out=../third")
    assert variants_of(snapshot(tmp_path / "unpacked/demo/v1")) == as_published(python_kernel)
    assert snapshot(tmp_path / "third") == snapshot(tmp_path / "first")


def test_a_wheel_installs_and_runs(compiled, tmp_path):
    compiled.fail("package", "--out=dist", "--wheel-version=1-beta", status=2)
    result = compiled.json("package", "--out=dist", "--wheel-version=1.2.0")
    assert len(result["missing"]) == 2
    (wheel,) = compiled.path.glob("dist/demo/v1/wheels/*")
    assert wheel.name == "demo-1.2.0+torch213.cxx11.cpu-cp39-abi3-manylinux_2_28_x86_64.whl"
    pip = [Path(sys.base_prefix) / "bin/python", "-m", "pip", "--python", sys.executable, "install"]
    run(*pip, "--no-index", "--dry-run", wheel)
    run(*pip, "--no-index", "--no-deps", "--target", tmp_path / "site", wheel)
    code = """
        import demo, importlib.metadata
        print(demo.scale(4), importlib.metadata.requires("demo"))
    """
    assert run_python(code, env={"PYTHONPATH": tmp_path / "site"}) == "40 ['torch==2.13.*']\n"
    # This checks RECORD's hashes too. Torch's libraries come with Torch.
    auditwheel = [sys.executable, "-m", "auditwheel", "repair", "--exclude=libtorch*"]
    auditwheel += ["--exclude=libc10*", "--plat=manylinux_2_28_x86_64", "--only-plat"]
    run(*auditwheel, "--wheel-dir", tmp_path / "audited", wheel)
    assert [path.name for path in (tmp_path / "audited").iterdir()] == [wheel.name]


def test_a_wheel_claims_no_policy_that_its_library_breaks(compiled):
    library = compiled.shared_object(CPU)
    assert b"GLIBC_2.14" in library.read_bytes()
    library.write_bytes(library.read_bytes().replace(b"GLIBC_2.14", b"GLIBC_2.34"))
    compiled.kbuild("hash")
    assert "GLIBC_2.34" in compiled.fail("package", "--out=dist", "--wheels")
    assert "GLIBC_2.34" in compiled.fail("upload", "--repo-id=org/demo")
    result = compiled.json("package", "--out=dist", "--wheels", "--allow-failing")
    assert result["packages"][0]["variants"][0]["wheel"]["path"].endswith("-linux_x86_64.whl")


def test_split_trees_keep_the_code_that_their_gpu_runs(project, hub, tmp_path):
    kernels = kernel("a", "cuda", ["a.cu"], cuda_capabilities=["7.5", "8.0"])
    kernels += kernel("b", "cuda", ["b.cu"], cuda_capabilities=["7.5", "8.6"])
    project.library(kernels, {f"{name}.cu": gpu_source(name) for name in "ab"})
    project.build(LIBRARY)
    packages = project.json("package", "--split-archs", "--out=../dist")["packages"]
    archs = {Path(each["path"]).name: each["variants"][0]["archs"] for each in packages}
    assert archs["v1"] == ["7.5", "8.0", "8.6"]
    assert archs["v1-sm_75"] == ["7.5"]
    assert archs["v1-sm_86"] == ["8.0", "8.6"]
    split = tmp_path / "dist/demo/v1-sm_75"
    assert project.json("upload", split, "--repo-id=org/demo", env=hub.env)["branch"] == "v1-sm_75"


def without_network(*argv, **options):
    """cosign must not be able to reach Sigstore."""
    return run(BWRAP, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/", *argv, **options)


@pytest.mark.needs_namespaces
def test_a_signed_variant_verifies_and_a_changed_one_does_not(compiled, hub, tmp_path):
    env = {**compiled.env, "COSIGN_PASSWORD": "secret", "HOME": tmp_path}
    here = {"env": env, "cwd": compiled.path}
    without_network("cosign", "generate-key-pair", **here)
    sign = [KBUILD, "sign", "--key=cosign.key", "--json"]
    wrong = {**here, "env": {**env, "COSIGN_PASSWORD": "wrong"}}
    assert "COSIGN_PASSWORD" in without_network(*sign, **wrong, status=1).stderr
    (bundle,) = json.loads(without_network(*sign, **here).stdout)["signatures"]
    assert bundle == f"build/{CPU}/metadata.json.sigstore"

    compiled.kbuild("package", "--out=dist")
    compiled.kbuild("upload", "dist/demo/v1", "--repo-id=org/demo")
    assert hub.files("v1")[bundle] == (compiled.path / bundle).read_bytes()
    verify = ["cosign", "verify-blob", "--key=cosign.pub", "--insecure-ignore-tlog"]
    verify += ["--bundle", bundle, f"build/{CPU}/metadata.json"]
    without_network(*verify, **here)

    compiled.write({f"build/{CPU}/__init__.py": "# changed"})
    assert "digest" in without_network(*sign, **here, status=1).stderr
    compiled.kbuild("hash")
    assert "signature" in without_network(*verify, **here, status=1).stderr
    assert "kbuild sign" in compiled.fail("upload", "--repo-id=org/demo")


@pytest.mark.needs_namespaces
def test_cosign_gets_no_deprecated_flag_but_the_user_s_own(compiled, tmp_path):
    log = tmp_path / "arguments"
    write_program(tmp_path / "bin/cosign", f'echo "$@" > {log}; exec {shutil.which("cosign")} "$@"')
    env = {**compiled.env, "COSIGN_PASSWORD": "", "HOME": tmp_path}
    here = {"env": {**env, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}, "cwd": compiled.path}
    without_network("cosign", "generate-key-pair", **here)
    without_network(KBUILD, "sign", "--key=cosign.key", **here)
    flags = set(re.findall(r"(?<= )--[a-z-]+", log.read_text()))
    assert flags == {"--yes", "--bundle", "--key", "--signing-config", "--trusted-root"}
    # cosign refuses this one beside a signing config.
    without_network(KBUILD, "sign", "--key=cosign.key", "--", "--tlog-upload=false", **here)
