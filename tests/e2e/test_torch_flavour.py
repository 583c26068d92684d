"""`test` installs the flavour of Torch that the variant needs, from stand-ins for the wheels."""

import gzip
import os
import zipfile

import pytest
from harness import BWRAP, KBUILD, ROCM7, gpu_source, kernel, run, tar_of

TORCH = """
import types
__version__ = "{version}"
version = types.SimpleNamespace(cuda={cuda!r}, hip={hip!r})
cuda = types.SimpleNamespace(is_available=lambda: False)
"""

# The build back end of a source distribution that holds its wheel already.
BACKEND = """
import shutil
def build_wheel(folder, config_settings=None, metadata_directory=None):
    return shutil.copy("{wheel}", folder).rpartition("/")[2]
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def write_wheel(folder, name, version, text="", requires=""):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", text)
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{info}/METADATA", metadata + (requires and f"Requires-Dist: {requires}\n"))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def write_torch(folder, version, cuda=None, hip=None, requires=""):
    text = TORCH.format(version=version, cuda=cuda, hip=hip)
    write_wheel(folder, "torch", version, text, requires)


@pytest.fixture
def index(project, tmp_path):
    """PyPI's Torch has a later patch than any for ROCm, and `rocm` has no wheel."""
    folder = tmp_path / "index"
    folder.mkdir()
    for name in ("kernels", "numpy", "pytest"):
        write_wheel(folder, name, "1")
    write_torch(folder, "2.13.1", cuda="13.0")
    write_torch(folder, "2.13.0+rocm7.25", hip="7.25.0")
    backend = BACKEND.format(wheel=write_wheel(tmp_path, "rocm", "7.2"))
    source = {"rocm-7.2/pyproject.toml": PYPROJECT, "rocm-7.2/backend.py": backend}
    (folder / "rocm-7.2.tar.gz").write_bytes(gzip.compress(tar_of(source)))
    project.env |= {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": folder, "PIP_CONFIG_FILE": os.devnull}
    project.torch(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"]), {"k.cu": gpu_source()})
    return folder


def torch_beside_an_amd_gpu(project, status=0):
    machine = (
        BWRAP,
        "--dev-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--dev-bind",
        "/dev/null",
        "/dev/kfd",
    )
    command = ("--", "python", "-c", "import torch; print(torch.__version__)")
    argv = (*machine, KBUILD, "testshell", "--variant", ROCM7, *command)
    result = run(*argv, env=project.env, cwd=project.path, status=status)
    return result.stderr if status else result.stdout.strip()


@pytest.mark.needs_namespaces
def test_the_flavour_is_installed_and_replaces_another(project, index):
    write_torch(index, "2.13.0+rocm7.2", hip="7.2.1", requires="rocm")
    assert torch_beside_an_amd_gpu(project) == "2.13.0+rocm7.2"

    # As an earlier release may have left it.
    (environment,) = project.env["KBUILD_HOME"].glob("v1/environments/*")
    (environment / "complete").write_text("")
    (installed,) = environment.glob("lib/*/site-packages/torch/__init__.py")
    installed.write_text(TORCH.format(version="2.13.1", cuda="13.0", hip=None))
    assert torch_beside_an_amd_gpu(project) == "2.13.0+rocm7.2"


@pytest.mark.needs_namespaces
def test_no_other_flavour_stands_in(project, index):
    assert "cannot find Torch 2.13 for rocm7.2" in torch_beside_an_amd_gpu(project, status=1)
    write_torch(index, "2.13.0+rocm7.2", cuda="13.0")
    error = torch_beside_an_amd_gpu(project, status=1)
    assert f"installed Torch 2.13 for CUDA 13.0, but {ROCM7} needs Torch 2.13 for ROCm 7.2" in error
