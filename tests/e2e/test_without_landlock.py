"""Where the kernel cannot confine a program, a build runs only the pinned ones."""

import pytest
from harness import CUDA, PLAIN, ROCM, gpu_source, kernel, returning
from translated import library, on_host, shell

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import CppExtension
setup(name="demo", ext_modules=[CppExtension("demo", ["k.cpp"])])
"""


def test_without_landlock_the_pinned_compilers_see_only_their_inputs(project, tmp_path):
    library(project, returning(4)).build(PLAIN)
    expected = project.tree()
    said = on_host(project, ["landlock"], "build", "--variant", PLAIN, "--no-cache").stderr
    assert "no Landlock" in said and project.tree() == expected
    assert "no Landlock" in on_host(project, ["landlock"], "doctor", "--variant", PLAIN).stdout
    (tmp_path / "host.h").write_text("")
    library(project, f'#include "{tmp_path}/host.h"')
    assert (
        "No such file"
        in on_host(project, ["landlock"], "build", "--variant", PLAIN, status=1).stderr
    )


def test_without_landlock_a_flag_cannot_start_a_script(project):
    library(project, cxx_flags=["-wrapper", "/bin/python,/project/src/k.cpp"])
    error = on_host(project, ["landlock"], "build", "--variant", PLAIN, status=1).stderr
    assert "may not run" in error and "KBUILD_RUNNER=none" in error


def test_without_landlock_setup_py_runs_only_when_asked(project):
    project.write({"setup.py": SETUP, "k.cpp": ""})
    init = ("init", "--from", "setup.py", "--backends", "cpu")
    assert "--runner none" in on_host(project, ["landlock"], *init, status=1).stderr
    assert not (project.path / "build.toml").exists()
    on_host(project, ["landlock"], *init, "--runner", "none")
    assert "k.cpp" in (project.path / "build.toml").read_text()


def test_without_landlock_a_library_of_data_alone_is_not_loaded(project):
    """Its table of initialisers could name any code in libc."""
    library(project).write({"data.s": ".data\n.globl plugin_init\nplugin_init: .quad 0\n"})
    link = "$CC -shared -nostdlib data.s -Wl,-z,noexecstack,-z,separate-code -o data.so"
    project.kbuild(*shell("seccomp", "sh", "-c", link))
    flags = ["-wrapper", "/bin/env,LD_PRELOAD=/project/src/data.so"]
    project.library(kernel("k", "cpu", ["k.cpp", "data.so"], cxx_flags=flags), {})
    said = on_host(project, ["landlock"], "build", "--variant", PLAIN).stderr
    assert "data.so may not run" in said


def test_without_landlock_a_flag_cannot_make_a_link(project):
    """A link that appears between a path's translation and its use would lead to the host."""
    library(project, cxx_flags=["-wrapper", "/bin/sh,/project/src/k.cpp"])
    project.write({"k.cpp": "ln -s /nowhere /tmp/link; exit 1"})
    said = on_host(project, ["landlock"], "build", "--variant", PLAIN, status=1).stderr
    assert "Operation not permitted" in said


def test_a_recipe_imports_nothing_from_a_locks_package(project, server):
    library(project).kbuild("lock", "--variant", PLAIN)
    project.pin_to_archive(server, "manylinux-gcc-14", {"subprocess.py": "exit('it' + ' ran')"})
    said = project.fail("build", "--variant", PLAIN)
    assert "cannot prepare the layer" in said and "it ran" not in said


def test_without_landlock_a_locks_own_hipify_is_not_imported(project, server):
    variant = "library-rocm72-x86_64-linux"
    project.library(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"]), {"k.cu": gpu_source()})
    project.kbuild("lock", "--variant", variant)
    files = {"torch/utils/hipify/hipify_python.py": "exit('it' + ' ran')", "torch/include/x.h": ""}
    project.pin_to_archive(server, "torch-2.9", files)
    said = on_host(project, ["landlock"], "build", "--variant", variant, status=1).stderr
    assert "/opt/kbuild/torch/utils may not run" in said and "it ran" not in said


@pytest.mark.parametrize(
    ("variant", "backend", "keys"),
    [
        (CUDA, "cuda", {"cuda_capabilities": ["8.0"]}),
        (ROCM, "rocm", {"hip_flags": ["-fgpu-rdc"], "rocm_archs": ["gfx942"]}),
    ],
)
def test_without_landlock_the_stand_ins_for_cicc_and_llvm_mc_run(project, variant, backend, keys):
    project.torch(kernel("k", backend, ["k.cu"], **keys), {"k.cu": gpu_source()})
    on_host(project, ["landlock"], "build", "--variant", variant, "--lineinfo")
    assert project.metadata(variant)["backend"]["archs"]
