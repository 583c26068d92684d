"""Wheels that are safe to install: the indexes, the check on import, and the wheel for PyPI."""

import html
import os
import re
import shlex
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from extensions import answering, for_python, write_extension
from harness import CPU, CUDA, EARLIER_CUDA, OLD_CUDA, ROCM, kernel, run, run_python, snapshot
from packaging.metadata import Metadata
from sboms import SBOM_FILE, Sbom

PIP = [Path(sys.base_prefix) / "bin/python", "-m", "pip", "--isolated"]
TORCH_FOR = {
    "torch2.13-cu130": ("2.13.0+cu130", "13.0", None),
    "torch2.12-cu132": ("2.12.1+cu132", "13.2", None),
    "torch2.9-rocm6.4": ("2.9.0+rocm6.4", None, "6.4.43482-0f2d60242"),
    "torch2.8-cu128": ("2.8.0", "12.8", None),
}
PROJECT = """
[torch-extension.project]
version = "1.2.0"
description = "A demo"
readme = "README.md"
dependencies = ["torch"]
optional-dependencies.fast = ["ninja; sys_platform == 'linux' or sys_platform == 'darwin'"]
entry-points.console_scripts.demo = "demo:main"
"""
INIT = (
    '\ufeff# A comment.\r\n"""Says \\""" # it."""\r\nfrom __future__ import (\r\n  annotations)\r\n'
)
EXPORTS = "from .words import twice\ndef own() -> None: ...\n"
ORDINARY = {
    "__main__.py": "from . import twice\nprint(twice(21))\n",
    "words.py": "def twice(number: int) -> int:\n    return 2 * number\n",
    "words.txt": "data",
}


def write_other_torch(site, index):
    """All that an installer and the check on import read of a Torch that is not installed here."""
    version, cuda, hip = TORCH_FOR[index]
    metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
    files = {
        "torch/__init__.py": "from . import version\n__version__ = version.__version__\n",
        "torch/version.py": f"__version__, cuda, hip = {(version, cuda, hip)!r}\n",
        f"torch-{version}.dist-info/METADATA": metadata,
    }
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    return site


@pytest.fixture(scope="module")
def released(make_project, tmp_path_factory):
    """A project with five variants for Python 3.12, packaged in ../dist."""
    project = make_project(tmp_path_factory.mktemp("wheels"))
    tables = PROJECT + answering("top", "cpu", 5)
    for answer, backend in enumerate(("cpu", "cuda", "rocm")):
        tables += answering("demo._C", backend, answer)
    files = {
        "src/demo/__init__.py": INIT + EXPORTS + "import torch\nfrom ._C import answer",
        "LICENSE": "Terms\n",
    }
    files |= {f"src/demo/{name}": text for name, text in ORDINARY.items()}
    files |= {"src/demo/py.typed": "", "src/tool.py": "print(__name__)"}
    tables += '[[torch-extension.files]]\nfrom = "src"\ninclude = ["demo/*", "tool.py"]\n'
    write_extension(project, tables, files | {"README.md": "# Demo\n", "license_check.py": ""})
    rows = [f"--variant={row}" for row in (CUDA, OLD_CUDA, EARLIER_CUDA, ROCM)]
    project.build(CPU, *rows, "--python=3.12")
    project.result = project.json("package", "--out=../dist", "--wheels", "--pypi-wheel")
    project.package = project.path.parent / "dist/demo/v1"
    return project


def unpacked(wheel, site):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


def test_wheels_are_complete_and_repeat(released, tmp_path):
    wheels = sorted(released.package.rglob("*.whl"))
    assert wheels[0].name == "demo-1.2.0-cp312-cp312-manylinux_2_28_x86_64.whl"
    assert (
        wheels[-1].name == "demo-1.2.0+torch29.cxx11.rocm64-cp312-cp312-manylinux_2_28_x86_64.whl"
    )
    run(sys.executable, "-m", "twine", "check", "--strict", *wheels)
    (info,) = unpacked(wheels[-1], tmp_path / "site").glob("*.dist-info")
    metadata = Metadata.from_email((info / "METADATA").read_bytes())
    assert (metadata.summary, metadata.description) == ("A demo", "# Demo\n")
    assert (metadata.license_files, (info / "licenses/LICENSE").read_text()) == (
        ["LICENSE"],
        "Terms\n",
    )
    pin, _, extra = metadata.requires_dist
    assert str(pin) == "torch==2.9.*"
    assert [extra.marker.evaluate({"extra": name}) for name in ("fast", "")] == [True, False]
    assert (info / "entry_points.txt").read_text() == "[console_scripts]\ndemo = demo:main\n"

    released.kbuild("package", "--out", tmp_path / "again", "--wheels", "--pypi-wheel")
    assert snapshot(tmp_path / "again/demo/v1") == snapshot(released.package)


def test_each_wheel_has_its_variants_sboms(released, tmp_path):
    built = {
        f"{file.parent.name}.cdx.json": file.read_bytes()
        for file in released.package.glob(f"build/*/{SBOM_FILE}")
    }
    assert len(built) == 5
    for name in built:
        folder = released.package / "build" / name.removesuffix(".cdx.json")
        Sbom(built[name]).assert_describes_libraries_in(folder)
    for kind in ("wheels", "pypi"):
        for wheel in released.package.glob(f"{kind}/*.whl"):
            unpacked(wheel, tmp_path / kind)
        shipped = (tmp_path / kind).glob("*.dist-info/sboms/*")
        assert {file.name: file.read_bytes() for file in shipped} == built
        # It would be a file at the top of site-packages.
        assert not list((tmp_path / kind).rglob(SBOM_FILE))


def test_pip_and_uv_take_the_wheel_for_their_torch(released, server, tmp_path):
    released.kbuild("package", "--out", server.folder, "--base-url", server.url)
    page = html.unescape((server.folder / "demo/v1/index/index.html").read_text())
    commands = {
        command.split("/")[-3]: shlex.split(command)
        for command in re.findall("<code>(pip install .*?)</code>", page)
    }
    assert "torch2.8-cu128" not in commands and "torch2.12-cpu" not in commands
    # No other index is at hand, so a wish for another Torch fails.
    quiet = {name: None for name in os.environ if name.startswith(("PIP_", "UV_"))}
    quiet |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "UV_NO_CACHE": "1"}
    for installer, index, wanted in [
        ("pip", "torch2.12-cu132", "torch212.cxx11.cu130"),
        ("uv", "torch2.13-cu130", "torch213.cxx11.cu130"),
        ("uv", "torch2.9-rocm6.4", "torch29.cxx11.rocm64"),
    ]:
        run("uv", "venv", "--python", sys.executable, tmp_path / index, env=quiet)
        site = write_other_torch(tmp_path / index / "lib/python3.12/site-packages", index)
        torch = snapshot(site)
        python = ["--python", tmp_path / index / "bin/python"]
        start = (
            [*PIP, *python, "install"] if installer == "pip" else ["uv", "pip", "install", *python]
        )
        # The page alone must be enough, without the version that the command gives.
        assert commands[index][2] == f"demo==1.2.0+{wanted}"
        run(*start, "demo", *commands[index][3:], "--index-url", server.url, env=quiet)
        assert [path.name for path in site.glob("demo-*")] == [f"demo-1.2.0+{wanted}.dist-info"]
        assert torch.items() <= snapshot(site).items()


def test_a_wheel_names_the_one_that_another_torch_needs(released, tmp_path):
    site = unpacked(next(released.package.glob("wheels/*torch213.cxx11.cpu*")), tmp_path / "site")
    code = "import top, demo; print(top.answer, demo.answer, demo.__doc__)"
    assert run_python(code, env={"PYTHONPATH": site}) == '5 0 Says """ # it.\n'
    other = write_other_torch(tmp_path / "other", "torch2.9-rocm6.4")
    for module in ("top", "demo._C"):
        command = (sys.executable, "-c", f"import {module}")
        error = run(*command, env={"PYTHONPATH": f"{site}:{other}"}, status=1).stderr
        assert (
            "built for Torch 2.13 for the CPU, but this Python has Torch 2.9 for ROCm 6.4" in error
        )
        assert "index torch2.9-rocm6.4" in error
    site = unpacked(next(released.package.glob("wheels/*cu126*")), tmp_path / "flavour")
    error = run(sys.executable, "-c", "import demo", env={"PYTHONPATH": site}, status=1).stderr
    assert "for CUDA 12.6, but this Python has Torch 2.13 for CUDA 13.0" in error


def test_the_wheel_for_pypi_picks_its_variant(released, tmp_path):
    (entry,) = released.result["packages"][0]["pypi_wheels"]
    site = unpacked(released.package / entry["path"], tmp_path / "site")
    code = """
import importlib.metadata, os, demo._C
assert "PYTORCH_NVML_BASED_CUDA_CHECK" not in os.environ
print(demo.answer, demo._C.__file__.split("/")[-3], importlib.metadata.requires("demo")[0])
"""
    on_cpu, on_gpu = f"0 {for_python(CPU)} torch\n", f"1 {for_python(CUDA)} torch\n"
    env = {"PYTHONPATH": site, "CUDA_VISIBLE_DEVICES": ""}
    with_gpu = "import torch; torch.cuda.device_count = lambda: 1" + code
    assert run_python(code, env=env) == on_cpu
    assert run_python(with_gpu, env=env) == on_gpu
    assert run_python(with_gpu, env=env | {"KBUILD_WHEEL_VARIANT": "cpu"}) == on_cpu

    def chosen(wanted, status=0):
        command = (sys.executable, "-c", "import _demo_variants as v; print(v.VARIANT, end='')")
        return run(*command, env=env | {"KBUILD_WHEEL_VARIANT": wanted}, status=status)

    assert chosen("cuda").stdout == chosen(for_python(CUDA)).stdout == for_python(CUDA)
    for wanted in ("rocm", for_python(EARLIER_CUDA), "typo"):
        assert f"that KBUILD_WHEEL_VARIANT={wanted} allows" in chosen(wanted, 1).stderr

    def under(index, status):
        path = f"{site}:{write_other_torch(tmp_path / index, index)}"
        code = "import _demo_variants as v; print(v.VARIANT)"
        return run(sys.executable, "-c", code, env={"PYTHONPATH": path}, status=status)

    assert under("torch2.12-cu132", 0).stdout.startswith("torch212-cxx11-cu130")
    assert under("torch2.9-rocm6.4", 0).stdout.startswith("torch29-cxx11-rocm64")
    error = under("torch2.8-cu128", 1).stderr
    assert (
        "no variant for Torch 2.8 for CUDA 12.8" in error and "  Torch 2.13 for CUDA 12.6" in error
    )


def assert_ordinary_package(site, folder):
    """It has `twice` in a module `words`, words.txt, and a __main__ that prints twice(21)."""
    env = {"PYTHONPATH": site, "KBUILD_WHEEL_VARIANT": "cpu"}
    assert run(sys.executable, "-B", "-m", "demo", env=env).stdout == "42\n"
    code = """
        import importlib.resources, inspect, pathlib, pkgutil, sys
        assert {m.name: m.ispkg for m in pkgutil.iter_modules(sys.argv[1:])}["demo"]
        assert pkgutil.get_data("demo", "words.txt") == b"data"
        assert (importlib.resources.files("demo") / "words.txt").read_text() == "data"
        import demo
        assert {"__main__", "words"} <= {m.name for m in pkgutil.iter_modules(demo.__path__)}
        assert pathlib.Path(demo.__file__).with_name("words.txt").exists()
        assert inspect.getsource(demo.own) == "def own() -> None: ...\\n"
        assert importlib.reload(demo).twice(1) == 2
    """
    run_python(code, site, env=env)
    # mypy is stricter with an installed package than with a folder on its own path.
    run("uv", "venv", "--quiet", "--python", sys.executable, folder / "typed")
    (packages,) = folder.glob("typed/lib/*/site-packages")
    shutil.copytree(site, packages, dirs_exist_ok=True)
    use = "import demo.words\nreveal_type(demo.twice(1))\ndemo.words.twice('one')"
    mypy = ["mypy", f"--python-executable={folder}/typed/bin/python", f"--cache-dir={os.devnull}"]
    report = run(*mypy, "-c", use, cwd=folder, status=1).stdout
    assert re.search(r':2: note: Revealed type is "(builtins.)?int"', report), report
    assert re.findall(r":(\d+): error: .*\[(.*)\]", report) == [("3", "arg-type")]


def test_the_wheel_for_pypi_is_an_ordinary_package(released, tmp_path):
    (wheel,) = released.package.glob("pypi/*.whl")
    site = unpacked(wheel, tmp_path / "site")
    assert_ordinary_package(site, tmp_path)
    assert run(sys.executable, "-m", "tool", env={"PYTHONPATH": site}).stdout == "__main__\n"


@pytest.mark.parametrize("layout", ["files", "zip"])
def test_so_is_a_kernel_s_and_its_card_loses_the_front_matter(python_kernel, tmp_path, layout):
    python_kernel.write({f"torch-ext/demo/{name}": text for name, text in ORDINARY.items()})
    python_kernel.write({"torch-ext/demo/__init__.py": EXPORTS})
    python_kernel.write({"CARD.md": "---\nlicense: mit\n---\n\n# Demo\n\n---\nMore\n"})
    python_kernel.edit("build.toml", "edition = 5", f'edition = 6\nbuild-layout = "{layout}"')
    python_kernel.kbuild("build")
    python_kernel.kbuild("package", "--out=dist", "--pypi-wheel")
    site = unpacked(next(python_kernel.path.rglob("*.whl")), tmp_path / "site")
    assert_ordinary_package(site, tmp_path)
    metadata = Metadata.from_email((site / "demo-1.dist-info/METADATA").read_bytes())
    assert metadata.description.rstrip() == "# Demo\n\n---\nMore"


def test_a_kernel_has_the_same_wheels(compiled, tmp_path):
    compiled.kbuild("package", "--out=dist", "--wheels", "--pypi-variant=*cpu*")
    other = write_other_torch(tmp_path / "other", "torch2.8-cu128")
    wheels = sorted(compiled.path.rglob("*.whl"))
    run(sys.executable, "-m", "twine", "check", "--strict", *wheels)
    sites = [unpacked(wheel, tmp_path / wheel.parent.name) for wheel in wheels]
    assert run_python("import demo; print(demo.scale(4))", env={"PYTHONPATH": sites[0]}) == "40\n"
    for site in sites:
        result = run(
            sys.executable, "-c", "import demo", env={"PYTHONPATH": f"{site}:{other}"}, status=1
        )
        assert "Torch 2.8 for CUDA 12.8" in result.stderr
    # The CPU's wheel serves every flavour of its release, since there is no other.
    assert (compiled.path / "dist/demo/v1/index/torch2.13-cu130/demo/index.html").exists()


def test_the_licence_is_in_a_compiled_variant_its_archive_and_its_wheels(project):
    project.torch(kernel("k", "cpu", ["k.c"]), {"k.c": "", "LICENSE": "Terms"}).build(CPU)
    project.kbuild("package", "--out=dist", "--archives", "--wheels", "--pypi-wheel")
    package = project.path / "dist/demo/v1"
    assert (package / "build" / CPU / "LICENSE").read_text() == "Terms"
    with tarfile.open(next(package.glob("archives/*"))) as archive:
        assert archive.extractfile(f"demo/v1/build/{CPU}/LICENSE").read() == b"Terms"
    for kind in ("wheels", "pypi"):
        site = unpacked(next(package.glob(f"{kind}/*.whl")), project.path.parent / kind)
        (info,) = site.glob("*.dist-info")
        assert Metadata.from_email((info / "METADATA").read_bytes()).license_files == ["LICENSE"]
        assert (info / "licenses/LICENSE").read_text() == "Terms"


def test_a_licence_that_the_package_hides_gets_a_warning(python_kernel):
    python_kernel.write({"LICENSE.txt": "Terms", "torch-ext/demo/LICENSE.txt": "Terms"})
    assert "does not ship" not in python_kernel.kbuild("build", "--backend=cpu").stderr
    python_kernel.write({"torch-ext/demo/LICENSE.txt": "Another's terms"})
    log = python_kernel.kbuild("build", "--backend=cpu").stderr
    assert "LICENSE.txt does not ship, since torch-ext/demo/LICENSE.txt takes its place" in log


def test_licences_ship_and_a_large_wheel_gets_a_warning(python_kernel, layers):
    python_kernel.write({"LICENSE.txt": "Terms", "NOTICE": "Thanks", "notice.py": ""})
    (python_kernel.path / "torch-ext/demo/large.bin").write_bytes(os.urandom(36_000_000))
    python_kernel.kbuild("build")
    shipped = python_kernel.tree()
    assert shipped["torch-cpu/NOTICE"] == b"Thanks" and "torch-cpu/notice.py" not in shipped
    assert "limit is 100 MB" in python_kernel.kbuild("package", "--out=dist", "--pypi-wheel").stderr
    with zipfile.ZipFile(python_kernel.path / "dist/demo/v1/pypi/demo-1-py3-none-any.whl") as wheel:
        assert wheel.read("demo-1.dist-info/licenses/LICENSE.txt") == b"Terms"

    # A Python-only kernel with a library of its own is not for any machine.
    (python_kernel.path / "torch-ext/demo/large.bin").unlink()
    shutil.copy(layers["torch-2.13"] / "lib/libc10.so", python_kernel.path / "torch-ext/demo/x.so")
    python_kernel.edit("build.toml", '"txt"', '"so"')
    python_kernel.kbuild("build")
    result = python_kernel.json("package", "--out=dist", "--overwrite", "--wheels")
    assert result["packages"][0]["variants"][0]["wheel"]["path"].endswith(
        "manylinux_2_28_x86_64.whl"
    )
    python_kernel.write({"LICENSE.txt": "Other terms"})
    assert "LICENSE.txt (changed)" in python_kernel.fail("package", "--out=dist")
