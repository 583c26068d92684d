"""An author's day: init, test, pip, editors, debugging, and kernel-builder's own subcommands."""

import json
import shutil
import sys

import pytest
from elftools.elf.elffile import ELFFile
from harness import (
    CPU,
    CUDA,
    PLAIN,
    ROCM,
    gpu_source,
    kernel,
    returning,
    run,
    snapshot,
    venv_with_torch,
)

THIS_PYTHON = ["--for-python", sys.executable]


def test_a_new_kernel_builds_everywhere_and_passes_its_tests(project):
    project.kbuild("init", "--name", "me/my-kernel", "--backends", "all")
    assert "pass --overwrite" in project.fail("init", "--name", "me/my-kernel")
    project.build(CUDA, "--variant", ROCM, "--variant", "torch-metal", "--gpu-arch", "sm_90,gfx942")
    assert "# me/my-kernel\n" in (project.path / "build/CARD.md").read_text()
    output = project.kbuild("test", *THIS_PYTHON, "--backend", "cpu", "--opcheck").stdout
    assert "3 passed" in output and "scale: 2 of 2 calls pass" in output

    project.edit("torch-ext/my_kernel/__init__.py", "x, factor)", "x, -factor)")
    assert "2 failed" in project.kbuild("test", *THIS_PYTHON, "--backend", "cpu", status=1).stdout


def test_test_installs_its_own_environment(project):
    # The user's store, so that Torch is installed once and not on every run.
    del project.env["KBUILD_HOME"]
    project.kbuild("init", "--backends", "metal")
    project.write(
        {
            "kbuild.toml": '[test]\ndepends = ["einops"]\n',
            "tests/test_extra.py": "import einops, project\ndef test_import(): project.scale\n",
        }
    )
    assert "4 passed" in project.kbuild("test").stdout
    assert "1 passed" in project.kbuild("test", "--offline", "--", "-k", "import").stdout


def test_pip_installs_the_project_for_the_torch_that_is_there(project, tmp_path):
    source = returning(7)
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": source}).kbuild("create-pyproject")
    project.write({"torch-ext/demo/__init__.py": "from ._ops import ops\nword = 'first'\n"})
    python = venv_with_torch(tmp_path / "venv")

    install = [python, "-m", "pip", "install", "--no-index", "-Cbackend=cpu", "-e", project.path]
    run(*install, env=project.env)
    project.edit("torch-ext/demo/__init__.py", "first", "second")
    project.write({"torch-ext/demo/_ops.py": "raise ImportError('left by another tool')"})
    sources = project.path / "torch-ext"
    shown = run(
        python, "-B", "-c", "import demo; print(demo.word, demo.ops.name)", cwd=sources
    ).stdout
    assert shown.startswith("second _demo_cpu_")

    assert project.json("clean-pyproject", "--dry-run")["paths"] == [
        "./pyproject.toml",
        "./.kbuild",
    ]
    assert "nothing was removed" in project.fail("clean-pyproject", input="n\n")
    project.kbuild("clean-pyproject", "--force")
    assert not (project.path / "pyproject.toml").exists()


def test_clangd_on_the_host_understands_every_language(project):
    files = {
        "k.cpp": "#include <string>\n#include <c10/core/Device.h>\nstatic_assert(MINE == 3);\n",
        "k.cu": gpu_source(),
        "k.hip": "#include <hip/hip_runtime.h>\n__global__ void k(int* x) { *x = threadIdx.x; }\n",
    }
    tables = kernel("a", "cpu", ["k.cpp"], cxx_flags=["-DMINE=3"])
    project.torch(tables + kernel("b", "cuda", ["k.cu"]) + kernel("c", "rocm", ["k.hip"]), files)
    project.kbuild("generate", "--compile-commands", *(f"--variant={v}" for v in (CPU, CUDA, ROCM)))
    entries = json.loads((project.path / "compile_commands.json").read_text())
    assert len(entries) == 4
    for entry in entries:
        run("clangd", f"--check={entry['file']}", "--check-locations=false")


def test_debug_builds_and_kept_temporaries(project):
    project.torch(
        kernel("a", "cuda", ["k.cu"], cuda_capabilities=["9.0"])
        + kernel("b", "rocm", ["k.cu"], rocm_archs=["gfx942"]),
        {"k.cu": gpu_source()},
    )
    both = [CUDA, "--variant", ROCM]
    project.build(*both, "--keep-temps")
    temps = snapshot(project.path / "build/temps")
    assert any(n.startswith(f"{CUDA}/k.cu/") and b".entry _Z12twice" in t for n, t in temps.items())
    assert any(n.startswith(f"{ROCM}/k.cu/") and b"s_endpgm" in text for n, text in temps.items())
    assert any(b"PyModuleDef_Init" in text for name, text in temps.items() if name.endswith(".s"))

    def has_debug_information():
        with project.shared_object(CUDA).open("rb") as stream:
            section = ELFFile(stream).get_section_by_name(".debug_str")
            return section is not None and b"twice" in section.data()

    release = project.metadata(CUDA)["id"]
    assert not has_debug_information()
    project.build(*both, "--debug")
    assert has_debug_information() and project.metadata(CUDA)["id"] != release


def test_kernel_builders_commands_and_flags(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": "", "benchmarks/benchmark.py": "# b"})
    project.edit("build.toml", "edition = 5", "# comment")
    assert project.json("update-build")["previous_edition"] == 4
    assert "edition = 6\n# comment" in (project.path / "build.toml").read_text()
    project.edit("build.toml", '"cpu", "cuda", "rocm"', '"cpu"')
    assert project.json("check-config")["ok"]

    identity = ["--unique-id", "abc", "--kernel-sha", "1" * 40, "--kernel-dirty"]
    project.kbuild(
        "build-and-copy", "--variant", PLAIN, "--max-jobs", "1", "--cores", "2", "-L", *identity
    )
    metadata = project.metadata(PLAIN)
    assert metadata["id"] == "_demo_cpu_abc"
    assert metadata["provenance"]["kernel"] == {"commit": "1" * 40, "dirty": True}
    assert (project.path / "build/benchmarks/benchmark.py").read_text() == "# b"

    project.write({f"build/{PLAIN}/added.txt": ""}).kbuild("hash")
    assert set(project.metadata(PLAIN)["digest"]["files"]) == {
        "added.txt",
        "libdemo_cpu.so",
        "kbuild-sbom.cdx.json",
        "provenance.intoto.json",
    }
    project.kbuild("check-builds")
    project.edit(f"build/{PLAIN}/metadata.json", '"license"', '"licence"')
    assert "needs a 'license'" in project.fail("check-builds")


def test_check_abi_names_each_symbol_past_a_limit(project):
    source = """
        #include <cmath>
        namespace c10 { void internal(); }
        extern "C" void PyType_GetName(), PyList_New(), torch_library_impl();
        float use(float x) {
          c10::internal(), PyType_GetName(), PyList_New(), torch_library_impl();
          return expf(x);
        }
    """
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": source})
    ignore = '[[check.ignore]]\nname = "{}"\nreason = "wanted here"\n'
    project.write({"kbuild.toml": ignore.format("python-abi") + ignore.format("undefined-symbol")})
    project.build(CPU)

    def symbols(*options, status=1):
        found = project.json("check-abi", *options, status=status)["violations"]
        return {violation["message"].split()[0] for violation in found}

    assert symbols() == {"PyType_GetName"}
    assert symbols("-p", "3.11", status=0) == set()
    assert symbols("-p", "3.11", "-m", "manylinux2014") == {"expf"}
    assert symbols("-p", "3.11", "--torch-stable-abi", "2.10") == {"c10::internal()"}
    assert "torch_library_impl" in symbols("--torch-stable-abi", "2.9")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("kbuild toolc", "toolchain"),
        ("kbuild toolchain im", "import"),
        ("kbuild build . --qu", "--quick"),
    ],
)
def test_bash_completion(project, line, expected):
    script = project.kbuild("completions", "bash").stdout
    script += (
        f'COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}; _kbuild; echo "${{COMPREPLY[@]}}"'
    )
    assert run(shutil.which("bash"), "-c", script).stdout == f"{expected}\n"


def test_the_reference_has_each_commands_own_help(project):
    sections = project.kbuild("generate-docs").stdout.split("\n## ")[1:]
    assert len(sections) > 20
    for section in sections:
        assert f"\n{section.splitlines()[0]} [OPTIONS]" in section
