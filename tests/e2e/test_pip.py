"""kbuild's own wheel, and the PEP 517 back end in it."""

import json
import sys
import tarfile
import zipfile

import pytest
from extensions import answering, write_extension
from harness import KBUILD, kernel, returning, run, venv_with_torch
from sboms import Sbom

PYPROJECT = '[build-system]\nrequires = ["kbuild"]\nbuild-backend = "kbuild.backend"\n'
PROJECT_TABLE = """
[project]
name = "My.Demo"
version = "2.1"
dependencies = ["numpy"]
scripts.say-word = "demo:say"
"""


@pytest.fixture(scope="session")
def wheel(tarball):
    (path,) = tarball.parent.glob("kbuild-*-py3-none-manylinux_2_28_x86_64.whl")
    return path


def test_the_wheel_has_the_tarball_s_program_and_runs_under_uvx(wheel, tarball, project, tmp_path):
    run(sys.executable, "-m", "twine", "check", "--strict", wheel)
    with zipfile.ZipFile(wheel) as archive, tarfile.open(tarball) as unpacked:
        assert "kbuild/py.typed" in archive.namelist()
        # The tarball's own test runs these with nothing but glibc 2.28.
        programs = {
            f"kbuild/prefix/{path}": unpacked.extractfile(member).read()
            for member in unpacked
            if member.isfile() and not (path := member.name.partition("/")[2]).startswith("share")
        }
        assert len(programs) > 10
        assert all(archive.read(path) == data for path, data in programs.items())

    uvx = ["uvx", "--quiet", "--offline", "--python", sys.executable, "--from", wheel, "kbuild"]
    env = {**project.env, "UV_CACHE_DIR": tmp_path / "uv", "UV_TOOL_DIR": tmp_path / "tools"}
    assert run(*uvx, "--version", env=env).stdout == run(KBUILD, "--version").stdout
    checked = run(*uvx, "doctor", "--offline", env=env).stdout
    assert "kbuild/prefix/libexec/kbuild/micromamba" in checked
    run(*uvx, "no-such-command", env=env, status=2)


def test_pip_builds_a_kernel_and_an_extension(wheel, make_project, tmp_path):
    python = venv_with_torch(tmp_path / "venv")
    project = make_project(tmp_path)

    def pip(*arguments, **options):
        command = [python, "-m", "pip", "install", "--no-index", "--find-links", wheel.parent]
        return run(*command, *arguments, env=project.env, **options)

    def shown(expression, cwd=None):
        code = f"import demo; print({expression})"
        return run(python, "-B", "-c", code, cwd=cwd).stdout.strip()

    package = "from ._ops import ops\nword = 'first'\ndef say(): print(word, ops.name)\n"
    files = {"k.cpp": returning(7), "torch-ext/demo/__init__.py": package, "notes.txt": ""}
    project.torch(kernel("k", "cpu", ["k.cpp"]), files)
    project.write({"pyproject.toml": PYPROJECT + PROJECT_TABLE})

    pip("kbuild")
    hook = f"import kbuild.backend as hooks; print(hooks.build_sdist({str(tmp_path)!r}))"
    sdist = tmp_path / run(python, "-c", hook, cwd=project.path, env=project.env).stdout.strip()
    assert sdist.name == "my_demo-2.1.tar.gz"
    with tarfile.open(sdist) as archive:
        assert "my_demo-2.1/notes.txt" not in archive.getnames()
    report = json.loads(pip("--quiet", "--report=-", "-Cbackend=cpu", sdist).stdout)
    assert report["install"][0]["metadata"]["requires_dist"] == ["numpy"]
    (sbom,) = tmp_path.glob("venv/lib/*/site-packages/my_demo-2.1.dist-info/sboms/*")
    assert Sbom(sbom.read_bytes()).named("k.cpp", "source")
    assert run(python.with_name("say-word")).stdout.startswith("first _demo_cpu_")

    pip("--no-build-isolation", "-Cbackend=cpu", "--editable", project.path)
    project.edit("torch-ext/demo/__init__.py", "first", "second")
    assert shown("demo.word") == "second"
    project.edit("k.cpp", "7", "typo")
    failed = pip("--no-build-isolation", "-Cbackend=cpu", project.path, status=1)
    assert "k.cpp:2: extern" in failed.stderr, failed.stderr
    run(python, "-m", "pip", "uninstall", "--yes", "my-demo")

    extension = make_project(tmp_path, "extension")
    files = {"src/demo/__init__.py": "import torch\nfrom ._C import answer\nword = 'first'\n"}
    write_extension(
        extension, answering("demo._C", "cpu", 5), files | {"pyproject.toml": PYPROJECT}
    )
    pip("--no-build-isolation", "-Cbackend=cpu", "--editable", extension.path)
    extension.edit("src/demo/__init__.py", "first", "second")
    for folder in (tmp_path, extension.path / "src"):
        assert shown("demo.answer, demo.word", folder) == "5 second"
