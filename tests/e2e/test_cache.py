"""The cache saves compiles and never changes a result."""

import signal

import pytest
from harness import CPU, CUDA, PLAIN, ROCM, gpu_source, kernel, returning, snapshot


def compiles_run(project, variant=PLAIN, *arguments):
    return project.build(variant, *arguments)["compiles"]["run"]


def test_an_edit_compiles_only_what_it_reaches(project):
    files = {"a.cpp": '#include "a.h"\n', "a.h": "", "b.cpp": ""}
    project.torch(kernel("k", "cpu", list(files)), files)
    assert compiles_run(project, CPU) == 3
    assert compiles_run(project, CPU) == 0
    ids = {project.metadata(CPU)["id"]}
    # The binding holds the ops id, so it follows every edit.
    for name, expected in (("a.h", 2), ("torch-ext/demo/__init__.py", 1)):
        project.write({name: "\n"})
        assert compiles_run(project, CPU) == expected
        ids.add(project.metadata(CPU)["id"])
    assert len(ids) == 3
    project.commit()
    assert compiles_run(project, CPU) == 0
    assert compiles_run(project, CPU, "--no-cache") == 3


def test_a_kernel_source_can_use_the_ops_id(project):
    files = {
        "k.cpp": '#include "outer.h"\n',
        "outer.h": '#include "inner.h"\n',
        "inner.h": "#ifndef TORCH_EXTENSION_NAME\n#error missing\n#endif\n",
    }
    project.torch(kernel("k", "cpu", list(files)), files)
    assert compiles_run(project, CPU) == 2


@pytest.mark.parametrize(
    ("variant", "backend", "archs", "on_host", "on_one_gpu"),
    [
        (CUDA, "cuda", "8.0,9.0", "!defined(__CUDA_ARCH__)", "__CUDA_ARCH__ == 800"),
        (ROCM, "rocm", "gfx90a,gfx942", "!defined(__HIP_DEVICE_COMPILE__)", "defined(__gfx942__)"),
    ],
)
def test_a_header_that_only_one_pass_reads(project, variant, backend, archs, on_host, on_one_gpu):
    source = f'#if {on_host}\n#include "host.h"\n#elif {on_one_gpu}\n#include "one.h"\n#endif\n'
    files = {"k.cu": source + gpu_source(), "host.h": "", "one.h": "", "unused.h": ""}
    project.torch(kernel("k", backend, list(files)), files)
    assert compiles_run(project, variant, "--gpu-arch", archs) == 2
    for header, expected in (("host.h", 2), ("one.h", 2), ("unused.h", 1)):
        project.write({header: "// edited\n"})
        assert compiles_run(project, variant, "--gpu-arch", archs) == expected, header


def test_results_follow_flags_shadowing_headers_and_embedded_files(project):
    embed = 'asm(".section .rodata\\nbyte: .incbin \\"/project/src/data.bin\\"\\n.text");\n'
    embed += 'extern "C" __attribute__((visibility("hidden"))) const char byte;'
    files = {
        "k.cpp": returning("VALUE + EXTRA + byte - '0'", f"#include <value.h>\n{embed}"),
        "second/value.h": "#define VALUE 100\n",
        "data.bin": "1",
    }
    sources = ["*.cpp", "*.bin", "*/value.h"]
    table = kernel("k", "cpu", sources, include=["first", "second"], cxx_flags=["-DEXTRA=10"])
    project.library(table, files).build(PLAIN)
    assert project.answer() == 111
    for change, expected in (
        (lambda: project.edit("build.toml", "EXTRA=10", "EXTRA=20"), 121),
        (lambda: project.write({"first/value.h": "#define VALUE 200\n"}), 221),
        (lambda: project.write({"data.bin": "2"}), 222),
    ):
        change()
        project.build(PLAIN)
        assert project.answer() == expected


@pytest.mark.parametrize("kind", ["blobs", "reads", "results"])
def test_a_damaged_entry_is_a_counted_miss(project, kind):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(7)}).build(PLAIN)
    tree = snapshot(project.path / "build")
    for path in (project.env["KBUILD_HOME"] / "cache/v1" / kind).rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:-2])
    result = project.build(PLAIN)
    assert result["compiles"]["run"] == 1 and result["cache"]["damaged"] == 3
    assert snapshot(project.path / "build") == tree
    assert project.build(PLAIN)["cache"]["damaged"] == 0


def test_the_cache_can_live_elsewhere(project, tmp_path):
    project.env["KBUILD_CACHE_DIR"] = tmp_path / "elsewhere"
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(7)})
    assert [compiles_run(project), compiles_run(project)] == [1, 0]
    assert not (project.env["KBUILD_HOME"] / "cache").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_resumes(project, stop):
    endless = "constexpr int spin() { for (long i = 0; i >= 0; ++i) {} return 0; }\n"
    endless += "constexpr int never = spin();\n"
    limits = ["-fconstexpr-loop-limit=2000000000", "-fconstexpr-ops-limit=4000000000"]
    project.library(
        kernel("k", "cpu", ["a.cpp", "b.cpp"], cxx_flags=limits),
        {"a.cpp": returning(7), "b.cpp": endless},
    )
    with project.start("build", "--variant", PLAIN, "-j1") as build:
        assert any("compile a.cpp" in line for line in build.stderr)
        build.send_signal(stop)
        assert build.wait() == (130 if stop == signal.SIGINT else -stop)
    assert not (project.path / "build").exists()

    project.write({"b.cpp": ""})
    assert project.build(PLAIN)["compiles"] == {"run": 1, "cached": 1}
    assert list((project.env["KBUILD_HOME"] / "v1/tmp").iterdir()) == []
