"""Fixtures for the tests of package, sign and upload."""

import fcntl
import shutil

import pytest
from harness import CPU, GENERAL, Project, kernel, snapshot
from hub import Hub

HUB = '[general.hub]\nrepo-id = "org/demo"\n'
PYTHON_VARIANTS = ["torch-cpu", "torch-cuda", "torch-rocm"]
MODULE = '__all__ = ["scale"]\n\n\ndef scale(x, factor=2):\n    return x * factor\n'

OPERATOR = """
#include <torch/csrc/stable/library.h>
#include "registration.h"
extern "C" int factor();
void scale(StableIValue* stack, uint64_t, uint64_t) { stack[0] *= factor(); }
STABLE_TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) { ops.def("scale(int value) -> int"); }
STABLE_TORCH_LIBRARY_IMPL_EXPAND(TORCH_EXTENSION_NAME, CompositeExplicitAutograd, ops) {
  ops.impl("scale", &scale);
}
REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""


def as_published(project):
    """The project's variants, by their paths on the Hub."""
    files = snapshot(project.path / "build")
    return {f"build/{path}": data for path, data in files.items() if path.startswith("torch")}


def variants_of(files):
    return {path: data for path, data in files.items() if path.startswith("build/")}


@pytest.fixture
def hub(tmp_path):
    stand_in = Hub(tmp_path)
    yield stand_in
    stand_in.close()


@pytest.fixture
def python_kernel(project, hub):
    """Three Python-only variants, not yet built. The Hub takes the two .bin files through LFS."""
    project.env |= hub.env
    return project.write(
        {
            "build.toml": GENERAL + HUB + '[torch-noarch]\npyext = ["py", "bin", "txt"]\n',
            "CARD.md": "# {{ repo_id }}\n",
            "benchmarks/benchmark.py": "",
            "torch-ext/demo/__init__.py": MODULE,
            "torch-ext/demo/small.bin": "\0" + "a" * 1000,
            "torch-ext/demo/large.bin": "\0" + "b" * 150_000,
        }
    )


@pytest.fixture(scope="session")
def compiled_versions(make_project, tmp_path_factory, worker_id):
    """The build folders of versions 1 and 2, which scale by 10 and 20. All workers share them."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "compiled-versions"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for version in (1, 2):
            if (folder / f"v{version}/build").exists():
                continue
            project = make_project(folder, f"v{version}").torch(
                kernel("factor", "cpu", ["factor.cpp"]) + HUB,
                {
                    "factor.cpp": f'extern "C" int factor() {{ return {version}0; }}',
                    "torch-ext/binding.cpp": OPERATOR,
                    "torch-ext/demo/__init__.py": "from ._ops import ops\n\nscale = ops.scale\n",
                },
            )
            project.edit("build.toml", "version = 1", f"version = {version}")
            project.commit()
            project.build(CPU)
    return {version: folder / f"v{version}/build" for version in (1, 2)}


@pytest.fixture
def compiled(compiled_versions, project, hub):
    """A copy of version 1's build folder, without its project."""
    shutil.copytree(compiled_versions[1], project.path / "build")
    return Project(project.path, project.env | hub.env)
